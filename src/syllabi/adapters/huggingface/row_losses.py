"""Each row's loss in the places where a `Trainer` uses none of PyTorch's loss functions."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch.nn.functional import cross_entropy

from syllabi.adapters._watching.terms import Terms
from syllabi.data.undisturbed import replaced

CURE = (
    "Take the loss with PyTorch's own functions, such as cross_entropy, or override compute_loss "
    "to return one loss a row. Turn off fused losses (use_liger_kernel=False), and for several "
    "GPUs launch with torchrun. Tasks can also be trained one to a step, with mixed=False."
)


@contextmanager
def watching(trainer: Any, model: torch.nn.Module, terms: Terms) -> Iterator[None]:
    """Tell `terms` of TRL's fused head, of label smoothing and of a router's auxiliary losses."""

    def after_forward(module: Any, inputs: Any, outputs: Any) -> None:
        if hasattr(outputs, "log_probs") and hasattr(outputs, "label_mask"):
            owners = terms.owners.in_order(outputs.log_probs)
            terms.add(outputs.log_probs, outputs.log_probs, outputs.label_mask, owners, "none")
            terms.weigh(outputs.log_probs, owners)
        for name, value in outputs.items() if isinstance(outputs, Mapping) else ():
            if name.endswith(("aux_loss", "z_loss")) and torch.is_tensor(value):
                terms.auxiliary += value.detach().abs().sum()

    with ExitStack() as stack:
        stack.enter_context(model.register_forward_hook(after_forward))
        if smoother := trainer.label_smoother:
            stack.enter_context(replaced(trainer, label_smoother=partial(_smooth, smoother, terms)))
        yield


def _smooth(smoother: Any, terms: Terms, outputs: Any, labels: torch.Tensor, **options: Any) -> Any:
    logits = outputs["logits"] if isinstance(outputs, Mapping) else outputs[0]
    by_token = logits.detach().reshape(len(logits), -1, logits.shape[-1])
    shift = int(options.get("shift_labels", False))
    targets = labels.reshape(len(labels), -1)[:, shift:].to(logits.device)
    # The rule is told the plain loss, taken a row at a time so as not to copy all the logits.
    each = [
        cross_entropy(row[: len(target)].float(), target, reduction="none")
        for row, target in zip(by_token, targets, strict=True)
    ]
    loss, counted = smoother(outputs, labels, **options), targets != -100
    shares = counted / counted.sum().clamp(min=1)
    terms.add(loss, torch.stack(each), shares, terms.owners.in_order(targets), "sum")
    terms.weigh(logits, terms.owners.in_order(logits))
    return loss
