"""The deployment files, as far as they can be checked without Docker.

`scripts/check-stack.sh` runs the stack itself.
"""

import re
import subprocess
import sys
import zipfile
from importlib.metadata import packages_distributions

import grimp
import typer
import yaml
from packaging.utils import canonicalize_name

from gateway.cli import app
from gateway.settings import Settings
from tests.support.images import CREW, ROOT

COMPOSE = {
    path.name: yaml.safe_load(path.read_text())
    for path in (ROOT / "docker-compose.yml", *ROOT.glob("deploy/compose.*.yml"))
}
SERVICES = COMPOSE["docker-compose.yml"]["services"]
EVERY_SERVICE = [pair for file in COMPOSE.values() for pair in file["services"].items()]


def test_only_caddy_is_published_beyond_loopback_and_only_the_gateway_reaches_triton():
    ports = [(name, port) for name, service in EVERY_SERVICE for port in service.get("ports", [])]
    assert {name for name, port in ports if not port.startswith("127.0.0.1:")} == {"caddy"}
    assert "triton" not in dict(ports)
    joined = {name for name, service in EVERY_SERVICE if "backend" in service.get("networks", [])}
    assert (joined, SERVICES["triton"]["networks"]) == ({"gateway", "triton"}, ["backend"])


def test_secret_settings_reach_only_the_gateway():
    secrets = {
        f"GATEWAY_{name.upper()}"
        for name, field in Settings.model_fields.items()
        if "SecretStr" in str(field.annotation)
    }
    readers = {n: s for n, s in EVERY_SERVICE if "gateway.env" in str(s.get("env_file"))}
    assert set(readers) == {"models", "triton", "gateway", "watch"}
    for name in set(readers) - {"gateway"}:
        hidden = secrets - ({"GATEWAY_TRITON_SECRET"} if name == "triton" else set())
        assert {readers[name]["environment"].get(secret) for secret in hidden} == {""}, name


def test_nothing_in_the_gateways_environment_hides_a_setting_from_gateway_env():
    fixed = [entry.partition("=")[0] for entry in SERVICES["gateway"]["environment"]]
    assert {name for name in fixed if not name.startswith("${")} == {
        f"GATEWAY_{name}"
        for name in ("TRITON_URL", "TRITON_GRPC_URL", "TRITON_SECRET_FILE", "PROFILE", "WEIGHTS")
    }


def test_our_services_commands_are_ones_that_the_program_takes():
    ours = [
        service["command"]
        for name, service in EVERY_SERVICE
        if "command" in service and service["command"][0] not in ("tritonserver", "sh")
    ]
    assert {words[0] for words in ours} == {"models", "triton", "serve", "watch"}
    for words in ours:
        parser = typer.main.get_command(app)
        while hasattr(parser, "commands"):
            parser, words = parser.commands[words[0]], words[1:]
        parser.make_context("vision-gateway", list(words))  # raises for a wrong flag


def test_every_metric_that_the_deployment_names_is_exported(api):
    api.analyze(CREW.read_bytes(), features="faces")
    api.post("/v1/analyze")
    text = api.get("/metrics").text
    files = [*ROOT.glob("deploy/monitoring/*"), *ROOT.glob("deploy/kubernetes/*.yaml")]
    named = {
        name for file in files for name in re.findall(r"\b(?:gateway|nv)_[a-z_]+", file.read_text())
    }

    assert len(named) > 10
    assert named <= set(re.findall(r"(?m)^\w+", text))
    adapter = yaml.safe_load(
        (ROOT / "deploy/kubernetes/prometheus-adapter-values.yaml").read_text()
    )
    assert (
        f"name: {adapter['rules']['external'][0]['name']['as']}"
        in (ROOT / "deploy/kubernetes/base/scaling.yaml").read_text()
    )


def test_the_triton_image_installs_all_that_the_steps_and_the_watchdog_import():
    modules = [*ROOT.glob("gateway/steps/*.py"), *ROOT.glob("gateway/nets/*.py")]
    entries = [f"gateway.{p.parent.name}.{p.stem}" for p in modules if p.stem != "__init__"]
    graph = grimp.build_graph("gateway", include_external_packages=True, cache_dir=None)
    # Only a build fetches and converts a net, and it imports these as it does so.
    late = {"huggingface_hub", "safetensors", *graph.find_descendants("gateway.weights.convert")}
    on_import = f"import sys, {', '.join(set(entries) - {'gateway.steps.adapter'})}"
    code = f"{on_import}; print(*sys.modules)"
    assert late.isdisjoint(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    for module in (*late, "triton_python_backend_utils"):
        graph.remove_module(module)
    entries.append("gateway.embedded.watchdog")
    imported = {module for entry in entries for module in graph.find_upstream_modules(entry)}
    outside = {name for name in imported if not name.startswith("gateway")}
    outside -= sys.stdlib_module_names

    needed = {canonicalize_name(packages_distributions()[name][0]) for name in outside}
    listed = re.findall(r"(?m)^[\w-]+", (ROOT / "deploy/triton-requirements.txt").read_text())
    assert needed == set(listed)


def test_the_wheel_built_from_the_sdist_holds_the_models_and_the_web_files(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT],
        check=True,
        capture_output=True,
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        packed = {name for name in wheel.namelist() if name.startswith("gateway/")}

    files = [
        p
        for folder in ("gateway", "model_repository")
        for p in (ROOT / folder).rglob("*")
        if p.is_file()
    ]
    names = {str(p.relative_to(ROOT)).removeprefix("gateway/") for p in files if p.suffix != ".pyc"}
    assert packed == {f"gateway/{name}" for name in names}


def test_compose_opens_the_gateway_and_the_broker_to_nobody_by_default():
    settings = (ROOT / "deploy/env/settings.env").read_text()
    assert "GATEWAY_HOSTS=gateway," in settings
    assert "GATEWAY_ALLOW_ANONYMOUS=" not in settings
    assert "allow_anonymous false" in (ROOT / "deploy/mosquitto.conf").read_text()


def test_the_image_keeps_every_module_that_we_import():
    script = (ROOT / "deploy/install-dependencies.sh").read_text()
    removed = [path.replace("/", ".") for path in re.findall(r" (onnx\w*/[\w/]+)", script)]
    source = "".join(path.read_text() for path in ROOT.glob("gateway/**/*.py"))
    assert len(removed) > 2
    assert [name for name in removed if re.search(rf"(from|import) {name}\b", source)] == []


def manifests(kind):
    files = sorted(ROOT.glob("deploy/kubernetes/base/*.yaml"))
    documents = [each for file in files for each in yaml.safe_load_all(file.read_text())]
    return {each["metadata"]["name"]: each["spec"] for each in documents if each["kind"] == kind}


def test_in_a_cluster_only_gateways_reach_triton_and_valkey_and_nothing_reaches_out():
    policies, services = manifests("NetworkPolicy"), manifests("Service")
    pods = {
        name: [{"podSelector": {"matchLabels": spec["template"]["metadata"]["labels"]}}]
        for name, spec in manifests("Deployment").items()
    }
    settings = (ROOT / "deploy/kubernetes/base/kustomization.yaml").read_text()
    called = dict(re.findall(r"://([\w-]+):(\d+)", settings))
    assert set(called) == set(pods) - {"vision-gateway"}

    wanted = [{"ports": [{"port": 53, "protocol": "UDP"}, {"port": 53}]}]
    for name, port in called.items():
        ports = [{"port": services[name]["ports"][0]["port"]}]
        assert ports == [{"port": int(port)}]
        assert policies[name] == pods[name][0] | {
            "policyTypes": ["Ingress", "Egress"],
            "ingress": [{"from": pods["vision-gateway"], "ports": ports}],
        }
        wanted.append({"to": pods[name], "ports": ports})
    assert policies["vision-gateway"]["egress"] == wanted
