"""The loader and the callback through which the host reaches a `TrainerBase`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from transformers import TrainerCallback
from transformers.trainer_callback import ExportableState

from syllabi.adapters._shared.ledger import Ledger
from syllabi.core.errors import InputError


@dataclass
class HostLoader:
    """A loader for the host, which takes its length in batches from each iterator.

    It also carries the trainer's answers to the host's events, for `CurriculumCallback`.
    """

    dataset: Any
    length: int
    batches: Callable[[], Iterator[Any]]
    ledger: Ledger
    begin_training: Callable[[Any], None]  # takes the saved state, if there is one
    begin_epoch: Callable[[], None]
    end_step: Callable[[], bool]  # says whether the data has been used up

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[Any]:
        return self.batches()


class CurriculumCallback(TrainerCallback, ExportableState):
    """Passes the host's events to the trainer, and puts the curriculum in `trainer_state.json`.

    A resuming host may build a new callback with no arguments, so this one finds its trainer
    through the loader. The class's name is its key in checkpoints, and must not change.
    """

    _loader: Any = None

    def state(self) -> dict[str, Any]:
        saved = None if self._loader is None else self._loader.ledger.state_dict()
        return {"args": {}, "attributes": {}, "syllabi": saved}

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        loader = kwargs["train_dataloader"]
        if not isinstance(loader, HostLoader):
            raise InputError(
                f"The trainer is loading from {type(loader).__name__}, not from the curriculum. "
                "Remove any override of get_train_dataloader."
            )
        self._loader = loader
        loader.begin_training(state.stateful_callbacks.get(type(self).__name__, {}).get("syllabi"))

    def on_epoch_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._loader.begin_epoch()

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if epochs := self._loader.ledger.epochs:
            epochs.keep_pace(state.global_step)
            state.epoch = epochs.done(state.global_step)
            control.should_epoch_stop |= state.global_step == epochs.end

    # Not on_step_end, where an earlier callback may save a just-in-time checkpoint.
    def on_optimizer_step(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if self._loader.end_step():  # so do as the host does at its last step
            control.should_training_stop = True
            control.should_save |= args.save_strategy == "steps"

    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._loader.ledger.finish()
        if epochs := self._loader.ledger.epochs:
            epochs.finish(state.global_step)
