"""How much memory this process holds, and how much more it can have."""

import os
import re
import sys
from contextlib import suppress
from math import inf
from mmap import PAGESIZE
from numbers import Integral
from pathlib import Path
from typing import Any
lazy import resource

from fastlinear.base.errors import SettingsError

PROC, CGROUPS = Path("/proc"), Path("/sys/fs/cgroup")
USUAL_RESIDENT = 200_000_000  # of Python with our libraries, where the system does not say


def byte_count(size: Any) -> int:
    """Read a size as users write it.

    >>> byte_count("500MB"), byte_count("1.5 GiB"), byte_count("2g")
    (500000000, 1610612736, 2000000000)
    """
    if isinstance(size, Integral | float) and not isinstance(size, bool) and 1 <= float(size) < inf:
        return int(size)
    found = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?(?:([kmgt])(i?)b?|b)", str(size).strip().lower())
    if not found or not float(found[1]):
        raise SettingsError(f"memory must be a size with its unit, such as '500MB' or '4GiB', not {size!r}.")
    return int(float(found[1]) * (1024 if found[3] else 1000) ** " kmgt".index(found[2] or " "))


def resident_bytes() -> int:
    with suppress(OSError):
        return int((PROC / "self/statm").read_text().split()[1]) * PAGESIZE
    return peak_bytes() or USUAL_RESIDENT


def peak_bytes() -> int:
    """The most that this process has held, or 0 where the system does not say."""
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return 1024 * _field(PROC / "self/status", "VmHWM:")


def available_bytes() -> float:
    """What the machine has to spare, within the limits of the container and of every group above it."""
    spare: list[float] = [1024 * _field(PROC / "meminfo", "MemAvailable:") or _half_the_machine()]
    with suppress(OSError):
        for line in (PROC / "self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            group = Path(name.lstrip("/"))
            for level in group, *group.parents:
                if not controllers:
                    spare.append(_left(CGROUPS / level, "max", "current", "inactive_file"))
                elif "memory" in controllers.split(","):
                    names = "limit_in_bytes", "usage_in_bytes", "total_inactive_file"
                    spare.append(_left(CGROUPS / "memory" / level, *names))
    return min(spare)


def _left(group: Path, limit: str, usage: str, reclaimable: str) -> float:
    try:
        most, used = (int((group / f"memory.{name}").read_text()) for name in (limit, usage))
    except OSError, ValueError:  # no such group, or no limit
        return inf
    return most - used + _field(group / "memory.stat", reclaimable)


def _field(path: Path, name: str) -> int:
    with suppress(OSError):
        if found := re.search(rf"^{name}\s+(\d+)", path.read_text(), re.MULTILINE):
            return int(found[1])
    return 0


def _half_the_machine() -> float:
    with suppress(AttributeError, ValueError, OSError):
        return os.sysconf("SC_PHYS_PAGES") * PAGESIZE / 2
    return inf
