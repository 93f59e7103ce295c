"""Each host on a device that is not the CPU, with a count of its copies and gathers."""

import traceback
from collections import Counter

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from adapters.device_runs import RUNS
from syllabi.adapters._shared.ranks import Ranks

pytestmark = pytest.mark.filterwarnings("ignore:::lightning", "ignore:.*LeafSpec")

aten = torch.ops.aten
COPIES = {aten._to_copy.default, aten.copy_.default}
WAITS = {aten._local_scalar_dense.default, aten.equal.default, aten.nonzero.default}


class WorkingMeta(TorchDispatchMode):
    """Gives the meta device values, kept aside on the CPU, and is as strict as a GPU.

    `waits` counts the times that syllabi's own code needed a value from it.
    """

    def __init__(self):
        super().__init__()
        self.waits, self.real, self.meta = Counter(), {}, {}

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = [each for each in tree_leaves((args, kwargs)) if torch.is_tensor(each)]
        has_meta, wanted = any(each.is_meta for each in tensors), kwargs.get("device")
        if not (has_meta or wanted == torch.device("meta")):
            return func(*args, **kwargs)
        if func not in COPIES and has_meta:
            assert all(each.is_meta or not each.ndim for each in tensors), f"{func} mixes devices"
        leaves = wanted == torch.device("cpu") or (func is aten.copy_.default and args[0].is_cpu)
        if func in WAITS or (leaves and func in COPIES):
            frames = (frame.filename for frame in reversed(traceback.extract_stack()[:-1]))
            caller = next(name for name in frames if "/torch/" not in name)
            self.waits[caller] += "/src/syllabi/" in caller
        kwargs = kwargs | {"device": "cpu"} if wanted else kwargs
        result = func(*tree_map(self.to_real, args), **tree_map(self.to_real, kwargs))
        if func._schema.is_mutable and torch.is_tensor(result):
            return kwargs.get("out", args[0])
        return result if leaves else tree_map(self.to_meta, result)

    def to_real(self, value):
        if not (torch.is_tensor(value) and value.is_meta):
            return value
        return view_of(self.real[value.untyped_storage()._cdata], value)

    def to_meta(self, value):
        if not torch.is_tensor(value):
            return value
        real = value.untyped_storage()
        meta = self.meta.setdefault(real._cdata, torch.UntypedStorage(len(real), device="meta"))
        self.real[meta._cdata] = real
        return view_of(meta, value)


def view_of(storage, like):
    empty = torch.empty(0, dtype=like.dtype, device=storage.device)
    return empty.set_(storage, like.storage_offset(), like.shape, like.stride())


@pytest.mark.parametrize(("run", "kind"), RUNS)
def test_a_step_on_a_device_takes_one_copy_and_one_gather(tmp_path, monkeypatch, run, kind):
    gathers, gather, make = [], Ranks.gather, torch.tensor
    monkeypatch.setattr(Ranks, "gather", lambda *args: gathers.append(1) or gather(*args))
    # It would make a meta tensor without showing its values to a mode.
    monkeypatch.setattr(
        torch, "tensor", lambda *args, device=None, **named: make(*args, **named).to(device)
    )
    counts = []
    for steps in (2, 5):
        gathers.clear()
        with WorkingMeta() as device:
            feedback = run(tmp_path, "meta", kind, steps)
        counts.append((device.waits.total(), len(gathers)))
    torch.testing.assert_close(feedback, run(tmp_path, "cpu", kind, 5))
    # Lightning's three more steps come with six more validation batches.
    assert [long - short for short, long in zip(*counts, strict=True)] == [3, 3], device.waits
