"""Files that must match the code. UPDATE_SNAPSHOTS=1 rewrites them."""

import json
import os
import re
from enum import EnumType

import pytest
import typer
from pydantic import SecretStr

from gateway.api.app import create_app
from gateway.cli import app
from gateway.contract.card import Card
from gateway.repository.wiring import our_wirings, rewired
from gateway.settings import MIB, Settings
from tests.support.images import ROOT


def check(path, expected):
    if os.environ.get("UPDATE_SNAPSHOTS"):
        path.write_text(expected)
    assert path.read_text() == expected


def test_the_http_contract_has_not_changed():
    document = create_app(Settings()).openapi()
    del document["info"]["version"]
    # An operation or a schema a line keeps the file short, and its differences readable.
    parts = {
        f"{method} {path}": op
        for path, ops in document["paths"].items()
        for method, op in ops.items()
    }
    parts |= document["components"]["schemas"]
    lines = [
        f"{json.dumps(name)}: {json.dumps(part, sort_keys=True)}" for name, part in parts.items()
    ]
    check(ROOT / "tests/openapi.json", "{\n" + ",\n".join(lines) + "\n}\n")


@pytest.mark.parametrize("wiring", our_wirings(), ids=lambda wiring: wiring.name)
def test_our_configs_match_the_field_table(wiring):
    path = ROOT / "model_repository" / wiring.name / "config.pbtxt"
    check(path, rewired(path, wiring))


def default_of(name, field):
    value = (
        field.default.get_secret_value() if isinstance(field.default, SecretStr) else field.default
    )
    if name == "cache_dir":
        return "`~/.cache/vision-gateway`"
    if name.endswith("_bytes"):
        return f"{value // MIB} MiB"
    if name.endswith(("_names", "_labels")):
        return "numbered"
    if isinstance(value, tuple):
        value = list(value)
    return "" if value in (None, [], frozenset()) else f"`{str(value).lower()}`"


def table(model, heading, prefix=""):
    rows = [
        f"| `{prefix}{name.upper() if prefix else name}` | {default_of(name, field)} | "
        f"{field.description} |\n"
        for name, field in model.model_fields.items()
    ]
    return f"| {heading} | default | meaning |\n| --- | --- | --- |\n" + "".join(rows)


def test_the_settings_reference_matches_the_code():
    path = ROOT / "docs/settings.md"
    tables = iter([table(Settings, "variable", "GATEWAY_"), table(Card, "key")])
    check(path, re.sub(r"(?m)(^\|.*\n)+", lambda _: next(tables), path.read_text()))
    assert list(tables) == []


def described(command, words):
    if hasattr(command, "commands"):
        return "".join(described(each, [*words, name]) for name, each in command.commands.items())
    rows, usage = [], []
    for each in command.params:
        is_argument = each.param_type_name == "argument"
        name = each.metavar or each.name.upper() if is_argument else each.opts[0]
        usage += [name if each.required else f"[{name}]"] * is_argument
        default = each.show_default if isinstance(each.show_default, str) else each.default
        shown = f"`{getattr(default, 'value', default)}`" if default else ""
        kind = each.type_descriptor.annotation
        choices = ", ".join(kind) if isinstance(kind, EnumType) else ""
        meaning = " ".join(filter(None, [each.help, choices and f"One of {choices}."]))
        rows.append(f"| `{name}` | {shown} | {meaning} |\n")
    heading = f"\n## {' '.join(words + usage)}\n\n{' '.join(command.help.split())}\n\n"
    return heading + "| | default | meaning |\n| --- | --- | --- |\n" + "".join(rows)


def test_the_command_reference_matches_the_code():
    path = ROOT / "docs/commands.md"
    by_hand = path.read_text().partition("\n## ")[0]
    check(path, by_hand + described(typer.main.get_command(app), []))


def test_compose_passes_on_every_setting_from_the_shell():
    path = ROOT / "deploy/env/settings.env"
    by_hand = re.sub(r"(?m)^GATEWAY_\w+\n", "", path.read_text())
    # The stack sets the addresses, passes the keys by itself, and has none of the host's paths.
    others = {"host", "port", "triton_url", "triton_grpc_url", "api_keys", "named_keys"}
    names = [
        f"GATEWAY_{name.upper()}"
        for name, field in Settings.model_fields.items()
        if name not in others and "Path" not in str(field.annotation)
    ]
    check(path, by_hand + "".join(f"{name}\n" for name in names if f"{name}=" not in by_hand))


def test_every_link_between_the_docs_leads_somewhere():
    links = [
        (page, *target.partition("#")[::2])
        for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"))
        for target in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text())
    ]
    assert len(links) > 20
    for page, file, anchor in links:
        target = page.parent / file if file else page
        assert target.exists(), (page.name, file)
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
