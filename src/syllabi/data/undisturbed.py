"""Lets a model make a forward pass of ours, and leaves no trace of it."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from syllabi.data import generators

_ABSENT = object()


@contextmanager
def undisturbed(model: torch.nn.Module) -> Iterator[None]:
    """Put back the generators, and each module's mode, statistics, metrics and sharding."""
    # Neither package can be in use unless it has been imported, and both are slow to import.
    sharded = getattr(sys.modules.get("torch.distributed.fsdp"), "FSDPModule", ())
    metric = getattr(sys.modules.get("torchmetrics"), "Metric", ())
    with ExitStack() as undo:
        undo.callback(generators.restore, generators.snapshot(model), model)
        module: Any
        for module in model.modules():
            undo.callback(vars(module).update, training=module.training)
            if module.training:
                _keep_statistics(module, undo)
            if isinstance(module, sharded):
                # Without a backward pass the weights stay gathered, and zero_grad would then miss
                # the gradients of the shards.
                undo.callback(module.reshard)
            elif isinstance(module, torch.nn.parallel.DistributedDataParallel):
                undo.enter_context(replaced(module, require_forward_param_sync=False))
            elif isinstance(module, metric):
                undo.callback(vars(module).update, dict(vars(module)))
                for name, state in module.metric_state.items():
                    setattr(module, name, state.clone() if torch.is_tensor(state) else list(state))
        yield


@contextmanager
def replaced(owner: object, **attributes: Any) -> Iterator[None]:
    """Give `owner` these attributes for a while."""
    own = vars(owner)
    saved = {name: own.get(name, _ABSENT) for name in attributes}
    own.update(attributes)
    try:
        yield
    finally:
        for name, value in saved.items():
            if value is _ABSENT:
                del own[name]
            else:
                own[name] = value


def _keep_statistics(module: torch.nn.Module, undo: ExitStack) -> None:
    """Batch norm, spectral norm and codebooks all change their buffers in a training pass."""
    for name, buffer in module._buffers.items():
        if buffer is None or name in module._non_persistent_buffers_set:
            continue
        # Quantised weights are buffers too, which never change and are too large to copy.
        packed = buffer.ndim > 1 and (not buffer.is_floating_point() or buffer.element_size() == 1)
        if not (packed or torch.nn.parameter.is_lazy(buffer)):
            undo.callback(_put_back, module, name, buffer, buffer.detach().clone())


def _put_back(module: torch.nn.Module, name: str, buffer: torch.Tensor, saved: Any) -> None:
    module._buffers[name] = buffer
    buffer.detach().copy_(saved)
