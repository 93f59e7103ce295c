"""The cores, memory, devices and global generators of the process that a run lives in."""

import contextlib
import ctypes
import math
import os
import platform
import random
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from syllabi.core.errors import InputError, unknown

_DEVICES = ("auto", "cpu", "cuda", "cuda:N", "mps")
_VISIBLE = "CUDA_VISIBLE_DEVICES"
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h


def usable_cores() -> int:
    """The cores that this process may use, within any container's quota."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    return min([cores, *cpu_quotas(Path("/"))])


def cpu_quotas(root: Path) -> Iterator[int]:
    """The limit in cores of each control group around this process, under cgroup v2 or v1."""
    mount, memberships = root / "sys/fs/cgroup", root / "proc/self/cgroup"
    for line in memberships.read_text().splitlines() if memberships.exists() else ():
        _, controllers, name = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        group = Path(name.lstrip("/"))
        for around in (group, *group.parents):  # a container sees its own group at the top
            folder = mount / ("cpu" if controllers else "") / around
            with contextlib.suppress(OSError, ValueError):  # no limit is "max" in v2, -1 in v1
                quota, period = map(int, " ".join((folder / f).read_text() for f in files).split())
                if quota > 0:
                    yield math.ceil(quota / period)


def check_device_name(device: str) -> str:
    """The name in lower case, if it is one that `devices_for` takes."""
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", device.lower()):
        raise unknown("device", device, _DEVICES)
    return device.lower()


def devices_for(device: str) -> list[str]:
    """The devices on this machine over which runs are spread."""
    import torch

    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    apple = ["mps"] if torch.backends.mps.is_available() else []
    choices = {"auto": gpus or apple or ["cpu"], "cpu": ["cpu"], "cuda": gpus, "mps": apple}
    if found := choices.get(device, [device] if device in gpus else []):
        return found
    raise InputError(
        f"PyTorch {torch.__version__} finds no device {device} here. "
        f"Choose from: {', '.join(['cpu', *gpus, *apple])}."
    )


def visible_gpus(device: str, place: int) -> dict[str, str]:
    """The environment that keeps a command to `device`. Under "auto", it chooses for itself."""
    if device in ("auto", "mps"):
        return {}
    if device == "cpu":
        return {_VISIBLE: "-1"}  # not the empty value, which Windows would drop
    gpus = devices_for(device)
    index = int(gpus[place % len(gpus)].partition(":")[2])
    return {
        _VISIBLE: os.environ[_VISIBLE].split(",")[index] if _VISIBLE in os.environ else str(index)
    }


def take_device(choice: str, place: int, threads: int) -> str:
    """Set up a worker's process, and the calling thread, to train on the device that it gives."""
    import torch

    devices = devices_for(choice)
    device = devices[place % len(devices)]
    torch.set_num_threads(threads)
    # Long runs of blank input decay an LSTM's gradients into denormals, which are very slow.
    torch.set_flush_denormal(True)
    if device.startswith("cuda"):
        torch.cuda.set_device(device)
    keep_freed_memory()
    return device


def keep_freed_memory() -> None:
    """A large network frees its buffers at each step, and the system would zero them again."""
    if glibc := _untuned_glibc():
        glibc.mallopt(_M_MMAP_MAX, 0)
        glibc.mallopt(_M_TRIM_THRESHOLD, -1)


def release_freed_memory() -> None:
    """Give back what the allocator has kept, so that gaps in it do not pile up."""
    if glibc := _untuned_glibc():
        glibc.malloc_trim(0)


def _untuned_glibc() -> ctypes.CDLL | None:
    tuned = os.environ.keys() & {"MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_"}
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" and not tuned else None


def seed_globals(seed: int, device: str) -> None:
    """Seed the generators that a Student's code may use, such as for dropout."""
    random.seed(seed)
    np.random.seed(seed)
    torch = sys.modules["torch"]
    # torch.manual_seed would visit every kind of device, at several times the cost.
    torch.default_generator.manual_seed(seed)
    if device != "cpu":
        getattr(torch, device.partition(":")[0]).manual_seed(seed)
