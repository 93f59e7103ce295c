"""The settings of a `Trainer` under which it would not train on the batches that are chosen."""

from transformers import Trainer

from syllabi.adapters._shared.ranks import Ranks
from syllabi.core.errors import InputError

# Arguments under which the host would choose, reorder or resize the batches itself.
_REQUIRED_ARGUMENTS = {
    "auto_find_batch_size": False,
    "dataloader_in_order": True,
}


def refuse_settings(trainer: Trainer, sampling: tuple[str, ...], mixes: bool) -> None:
    """`sampling` lists the strategies that can be honoured, and `mixes` is true of a mixture."""
    for name, required in _REQUIRED_ARGUMENTS.items():
        if (value := getattr(trainer.args, name)) != required:
            raise InputError(
                f"With {name}={value!r} the Trainer would change the batches that the "
                f"curriculum chooses. Leave it at {required!r}."
            )
    if (strategy := trainer.args.train_sampling_strategy) not in sampling:
        raise InputError(
            f"With train_sampling_strategy={strategy!r} the Trainer would change the batches "
            "that the curriculum chooses. Leave it at 'random'."
        )
    if getattr(trainer.args, "packing", False) and not mixes:  # an option of SFTTrainer
        raise InputError(
            "Packing would join rows that are chosen apart. Set packing=False, or give the "
            "sources as a Mixture, where each is packed by ittrainer."
        )
    if trainer.accelerator.split_batches:
        raise InputError(
            "A curriculum gives each process a batch of per_device_train_batch_size rows. "
            "Remove split_batches from accelerator_config, and lower that size instead."
        )
    shared = trainer.get_tp_size() * trainer.get_cp_size() * trainer.get_sp_size()
    if shared > 1 or Ranks().size != trainer.args.world_size:
        raise InputError(
            "A curriculum supports data parallelism through torch.distributed only. Turn off "
            "tensor, context and sequence parallelism, and launch with torchrun."
        )
