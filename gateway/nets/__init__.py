"""One module for each net: where its weights come from, and how a step uses it.

A module here that has a `NET` is found by itself. Nothing outside this folder knows a net's quirks.
"""

import importlib
import pkgutil
from collections.abc import Mapping
from functools import cache
from typing import Any

from gateway.geometry.arrays import Nets
from gateway.nets.description import NetDescription


@cache
def descriptions() -> dict[str, NetDescription]:
    """By their names."""
    modules = (
        importlib.import_module(f"{__name__}.{m.name}") for m in pkgutil.iter_modules(__path__)
    )
    return {module.NET.name: module.NET for module in modules if hasattr(module, "NET")}


def chosen(job: str, parameters: Mapping[str, str], nets: Nets) -> Any:
    """The net that a step's config names for the job, ready for use."""
    wrapper = descriptions()[parameters[job]].wrapper
    assert wrapper is not None
    return wrapper(parameters, nets)
