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
    "Take the loss with one of PyTorch's own functions, such as cross_entropy, on labels whose "
    "first dimension is the batch. Turn off fused losses (use_liger_kernel=False), and for several "
    "GPUs launch with torchrun."
)


@contextmanager
def watching(trainer: Any, model: torch.nn.Module, terms: Terms) -> Iterator[None]:
    """Give `terms` the losses of TRL's fused head, and of label smoothing."""

    def after_forward(module: Any, inputs: Any, outputs: Any) -> None:
        if hasattr(outputs, "log_probs") and hasattr(outputs, "label_mask"):
            terms.give(-outputs.log_probs, outputs.label_mask, through=outputs.log_probs)

    with ExitStack() as stack:
        stack.enter_context(model.register_forward_hook(after_forward))
        if smoother := trainer.label_smoother:
            stack.enter_context(replaced(trainer, label_smoother=partial(_smooth, smoother, terms)))
        yield


def _smooth(smoother: Any, terms: Terms, outputs: Any, labels: torch.Tensor, **options: Any) -> Any:
    logits = outputs["logits"] if isinstance(outputs, Mapping) else outputs[0]
    by_token = logits.detach().reshape(len(logits), -1, logits.shape[-1])
    targets = labels.reshape(len(labels), -1)[:, int(options.get("shift_labels", False)) :]
    # The selector is told the plain loss, taken a row at a time so as not to copy all the logits.
    each = [
        cross_entropy(row[: len(target)].float(), target, reduction="none")
        for row, target in zip(by_token, targets.to(logits.device), strict=True)
    ]
    terms.give(torch.stack(each), targets.to(logits.device) != -100, through=logits)
    return smoother(outputs, labels, **options)
