"""How many cores this process may really use."""

import math
import os
from contextlib import suppress
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")


def usable_cores(cgroup: Path = _CGROUP) -> int:
    """The least of the CPU affinity and a container's quota; `os.cpu_count` sees neither."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [cores or 1]
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):  # no such cgroup version, or a quota of "max"
            words = " ".join((cgroup / name).read_text() for name in files).split()
            quota, period = map(int, words)
            if quota > 0:
                limits.append(math.ceil(quota / period))
    return min(limits)
