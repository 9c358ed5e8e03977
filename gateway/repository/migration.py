"""Brings a repository that 0.1.0 built up to today's steps."""

from pathlib import Path

from gateway.contract.fields import MULTITASK
from gateway.nets import descriptions
from gateway.repository.build import OWN_LICENCE, install_build, repository_files
from gateway.repository.choice import RIVAL_JOBS
from gateway.repository.install import is_version_1
from gateway.settings import Settings, Target
from gateway.triton.model_config import ModelConfig, read_config


def needs_migration(folder: Path) -> bool:
    """Not one built with `--from`, whose nets and `multitask` are the user's own."""
    has_multitask = is_version_1(folder) and (folder / MULTITASK / "config.pbtxt").exists()
    return (
        has_multitask
        and "face_detector" in read_config(folder / MULTITASK, lenient=True).parameters
    )


def migrate(folder: Path, settings: Settings) -> list[str]:
    """Builds our models afresh, with the weights that it holds. Returns what was kept."""
    configs = {
        config.parent.name: read_config(config.parent, lenient=True)
        for config in folder.glob("[!.]*/config.pbtxt")
    }
    named = {key: value.string_value for key, value in configs[MULTITASK].parameters.items()}
    nets: dict[str, str] = {job: named.get(job, "") for job in RIVAL_JOBS}
    choices = {job: net if net in descriptions() else "auto" for job, net in nets.items()}
    if not nets["pose_net"]:  # the oldest builds always had these two, and did not name them
        choices |= {"object_detector": "detr", "pose_net": "blazepose"}
    settings = settings.model_copy(update={**choices, "classifier": "resnet50" in configs})
    at_hand = {
        path.relative_to(folder).as_posix(): path
        for pattern in ("*/1/model.onnx", "*/labels.txt")
        for path in folder.glob(pattern)
    }
    own = [n for n, c in configs.items() if c.parameters["licence"].string_value == OWN_LICENCE]
    return install_build(folder, repository_files(settings, _target(configs), at_hand, own))


def _target(configs: dict[str, ModelConfig]) -> Target:
    groups = configs["multiemotion"].instance_group if "multiemotion" in configs else []
    if not any(group.kind == group.KIND_GPU for group in groups):
        return Target.CPU
    return Target.GPU if "json_dali" in configs else Target.JETSON
