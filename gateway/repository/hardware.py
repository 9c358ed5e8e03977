"""Fits a repository's configs and weights to the hardware that will run it."""

import math
from pathlib import Path

from gateway.contract.fields import EMOTION_STEP, FACE_READER, FRAME, IMAGES_UINT8, MULTITASK
from gateway.nets.description import NetDescription, OnGpu
from gateway.nets.inputs import largest_gpu_batch
from gateway.settings import Target
from gateway.triton.model_config import ModelConfig, set_parameter

CALLERS = {
    "face_detector": [MULTITASK, FACE_READER],
    "object_detector": [MULTITASK],
    "pose_net": [MULTITASK],
    "attributes": [FACE_READER],
}
_TWIN, _EMOTION_NET = "multiensemble_uint8", "multiemotion"

# Each instance is a process, so these bound the stack's memory.
_MOST_INSTANCES = 2
_MOST_THREADS = 8
_ON_EVERY_IMAGE = ("face_detector", "object_detector")

_LARGE_FRAME = (1280, 720)
# With a few instances, one works on the CPU while another waits for the GPU. With many, no
# request waits, so no batch fills.
_CORES_FOR_A_STEP, _MOST_STEPS = 4, 4
_JOIN_WITHIN_US, _JOINED_ROWS = 2000, 24
_ON_EVERY_FACE = {_EMOTION_NET: OnGpu(160), "face_cover": OnGpu(32)}


def fit_to_hardware(
    configs: dict[str, ModelConfig],
    nets: list[NetDescription],
    target: Target,
    cores: int,
    given: set[str],
) -> None:
    """The `given` models have weights that we did not convert, whose needs we do not know."""
    by_model = {net.model: net for net in nets}
    for name, config in configs.items():
        if config.backend == "onnxruntime":
            set_parameter(config, "enable_mem_pattern", 0)  # a plan for each shape would pile up
            if _goes_on_gpu(name, by_model.get(name), target):
                _net_for_gpu(config, by_model.get(name), target, configs, name in given)
            else:
                _net_for_cpu(config, by_model.get(name), cores)
    if target is Target.CPU:
        configs[MULTITASK].instance_group[0].count = min(cores, _MOST_INSTANCES)
    else:
        _steps_for_gpu(configs, target, cores)
    if target is Target.GPU:
        _decode_by_dali(configs["multiensemble_json"])


def in_half_precision(net: Path) -> bytes:
    from gateway.weights.convert.half import half  # a start on a CPU does not pay for the import

    return half(net.read_bytes()).SerializeToString()


def _goes_on_gpu(model: str, net: NetDescription | None, target: Target) -> bool:
    """In the embedded Triton each net is a process, whose CUDA context takes GPU memory too."""
    if target is Target.CUDA:
        return model in _ON_EVERY_FACE or bool(net and MULTITASK in CALLERS.get(net.job, ()))
    return target is not Target.CPU


def _net_for_cpu(config: ModelConfig, net: NetDescription | None, cores: int) -> None:
    if net and net.job in _ON_EVERY_IMAGE:
        config.instance_group[0].count = min(cores, _MOST_INSTANCES)
    threads = cores if net and net.cpu_threads == "all" else cores // _MOST_INSTANCES
    set_parameter(config, "intra_op_thread_count", min(max(threads, 1), _MOST_THREADS))
    if net and net.cpu_threads == "all_when_alone":
        set_parameter(config, "lone_thread_count", min(cores, _MOST_THREADS))
    if net and net.cpu_batch_size:
        config.max_batch_size = net.cpu_batch_size


def _net_for_gpu(
    config: ModelConfig,
    net: NetDescription | None,
    target: Target,
    configs: dict[str, ModelConfig],
    is_given: bool,
) -> None:
    plan = net.gpu if net else _ON_EVERY_FACE.get(config.name, OnGpu())
    if target is Target.CUDA:  # its tensors stay in the CPU's memory, where Python can read them
        set_parameter(config, "device", "cuda")
    else:
        config.instance_group[0].kind = config.instance_group[0].KIND_GPU
    # NVIDIA's backend has no switch for spinning, and one thread leaves no pool to spin.
    set_parameter(config, "intra_op_thread_count", 1)
    config.optimization.execution_accelerators.gpu_execution_accelerator.add(
        name="cuda",
        parameters={
            "cudnn_conv_algo_search": "HEURISTIC",  # the default times every kernel, at each change
            "cudnn_conv_use_max_workspace": "0",
            "arena_extend_strategy": "kSameAsRequested",
            **({} if is_given else {"gpu_mem_limit": str(plan.memory_mib << 20)}),
        },
    )
    callers = CALLERS.get(net.job, []) if net else []
    callers = [EMOTION_STEP, FACE_READER] if config.name in _ON_EVERY_FACE else callers
    if not callers:
        return
    config.ClearField("dynamic_batching")  # the steps join requests, and this would undo the sizes
    told: dict[str, object] = {}
    (warm_up,), dims = config.model_warmup, config.input[0].dims
    if min(dims) < 0:
        shapes = plan.shapes[_frame(target)[0]]
        told["shapes"] = " ".join(f"{width}x{height}" for width, height in shapes)
        dims = [*max(shapes, key=math.prod)[::-1], 3]
        warm_up.inputs["pixels"].dims[:] = dims
    if config.max_batch_size > 1:  # a user's export may take no batches
        config.max_batch_size = max(plan.batch_sizes)
        told["batch_sizes"] = " ".join(map(str, plan.batch_sizes))
        # The largest call goes first: later ones reuse its memory, and a lack shows at the start.
        warm_up.batch_size = largest_gpu_batch(plan.batch_sizes, math.prod(dims))
    for step in callers:
        for key, value in told.items():
            set_parameter(configs[step], f"{config.name}_{key}", value)


def _frame(target: Target) -> tuple[int, int]:
    return FRAME if target is Target.JETSON else _LARGE_FRAME


def _steps_for_gpu(configs: dict[str, ModelConfig], target: Target, cores: int) -> None:
    for name in (MULTITASK, EMOTION_STEP, FACE_READER):
        configs[name].dynamic_batching.max_queue_delay_microseconds = _JOIN_WITHIN_US
        configs[name].max_batch_size = _JOINED_ROWS
    for name in (EMOTION_STEP, FACE_READER):
        set_parameter(configs[name], "faces_per_call", configs[_EMOTION_NET].max_batch_size)
    steps = min(max(cores // _CORES_FOR_A_STEP, _MOST_INSTANCES), _MOST_STEPS)
    configs[MULTITASK].instance_group[0].count = steps
    if target is Target.JETSON:  # its Python backend has only calls that block
        set_parameter(configs[MULTITASK], "overlap_nets", "no")
        return
    # `multiensemble` keeps its frame, and the twin takes any, so no direct caller must change.
    set_parameter(configs["multiensemble"], "uint8_frame", ",".join(map(str, _frame(target))))
    for name in (_TWIN, MULTITASK, EMOTION_STEP):
        (frame,) = (tensor for tensor in configs[name].input if tensor.name == IMAGES_UINT8)
        frame.dims[:2] = -1, -1


def _decode_by_dali(config: ModelConfig) -> None:
    steps = config.ensemble_scheduling.step
    steps[0].model_name = "json_unpack"
    del steps[0].output_map["images_uint8"]
    handed_on = {"file": "file", "fitted_size": "fitted_size"}
    steps[0].output_map.update(handed_on)
    steps.add(
        model_name="json_dali",
        model_version=-1,
        input_map=handed_on,
        output_map={"images_uint8": "images_uint8"},
    )
