"""What `SFTTrainer` decides from the first row of its data, decided for each source by itself."""

import sys
from collections.abc import Mapping
from typing import Any

from syllabi.core.errors import InputError

_MASKS = {"completion_mask", "assistant_masks"}


def is_sft(trainer: Any) -> bool:
    """Whether it is an `SFTTrainer`. TRL is slow to import, and may not be installed."""
    module = sys.modules.get("trl.trainer.sft_trainer")
    return isinstance(trainer, module.SFTTrainer if module else ())


def completions_only(args: Any, dataset: Any) -> bool:
    """Whether the host would leave the prompts out of the loss, if it had only `dataset`."""
    if args.completion_only_loss is None:
        return {"prompt", "completion"} <= next(iter(dataset), {}).keys()
    return args.completion_only_loss


def check_sources(trainer: Any, sources: Mapping[Any, Any], given: Any, named: Any) -> None:
    """Refuse a source that the host would refuse alone, or that needs a collator of its own."""
    if not is_sft(trainer):
        return
    from trl.data_utils import is_conversational
    from trl.trainer.sft_config import SFTConfig

    # Without a config of its own, the host takes the class's defaults.
    args: Any = next((x for x in (*given, *named.values()) if isinstance(x, SFTConfig)), SFTConfig)
    kinds = {}
    for name, source in sources.items():
        row: Any = next(iter(source), {})
        if args.assistant_only_loss and not is_conversational(row):
            raise InputError(
                f"assistant_only_loss=True needs conversations, and the source {name!r} has none. "
                "Turn it off, and give the conversations as prompt and completion or with labels."
            )
        if named.get("formatting_func") and completions_only(args, source):
            raise InputError(
                f"The formatting function would turn the prompts of {name!r} into text to train "
                "on. Format the other sources beforehand, or set completion_only_loss=False."
            )
        is_unprepared = (args.dataset_kwargs or {}).get("skip_prepare_dataset")
        if is_unprepared and "labels" not in row and row.keys() & _MASKS:
            raise InputError(
                f"skip_prepare_dataset would ignore the masks of {name!r}. Give it labels."
            )
        has_images = "image" in row or "images" in row
        is_packed = "seq_lengths" in row and not args.packing
        kinds[has_images, has_images and "prompt" in row, is_packed] = name
    if len(kinds) > 1:
        raise InputError(
            f"The sources {' and '.join(map(repr, kinds.values()))} need different collators. "
            "Give images to all or none (an empty list will do), and then a prompt to all or none. "
            "Give seq_lengths to all or none."
        )
