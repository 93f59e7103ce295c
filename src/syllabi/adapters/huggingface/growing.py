"""A `Grow` inside Hugging Face's `Trainer`, whatever the batches come from."""

import inspect
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

from transformers import Trainer, TrainerCallback
from transformers.trainer_callback import ExportableState

from syllabi.adapters._shared.growing import check_needs, put_off_stopping, tell_loss
from syllabi.core.errors import InputError
from syllabi.data.growth.grow import Grow, as_grow
from syllabi.data.growth.parts import Cut

_INTERPOLATE = "interpolate_pos_encoding"  # lets a vision Transformer take another size


class GrowingTrainer(Trainer):
    """Cuts each step's batches before the host counts their labels."""

    _strict: bool

    def __init__(self, *args: Any, grow: Grow | str | None = None, **kwargs: Any) -> None:
        self.grow = as_grow(grow)
        self._cuts: list[Cut] = []  # of the present step
        self._grown_losses: list[Any] = []
        self._grown_state: Any = None
        super().__init__(*args, **kwargs)
        if self.grow:
            check_needs(self.grow, "the Trainer")
            self.add_callback(GrowCallback())

    def get_batch_samples(self, epoch_iterator: Iterator[Any], *args: Any, **kwargs: Any) -> Any:
        """One step's batches at that step's size, and their number of labels."""
        if self.grow:
            self._cuts, self._grown_losses = [], []
            epoch_iterator = map(self._cut, epoch_iterator)
        return super().get_batch_samples(epoch_iterator, *args, **kwargs)

    def training_step(self, model: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        """Train on one micro-batch."""
        with self.grow.blaming() if self.grow else nullcontext():
            loss = super().training_step(model, inputs, *args, **kwargs)
        if self.grow:
            self._grown_losses.append(loss)
            if self.accelerator.sync_gradients:
                tell_loss(self.grow, self._grown_losses)
            callbacks = self.callback_handler.callbacks
            put_off_stopping(self.grow, callbacks, "early_stopping_patience_counter")
        return loss

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        """Log as the host does, with the size beside the training loss."""
        if self.grow and "loss" in logs:
            logs.update(self.grow.figures())
        super().log(logs, start_time)

    def _cut(self, batch: Any) -> Any:
        assert self.grow is not None
        if self._grown_state is not self.state:  # each train() has a new one
            self._begin_growing(self.grow)
        self.grow.reach(self.state.global_step, self.state.max_steps)
        # Images are resized sooner on the device, and text is checked without a wait on the CPU.
        cut = self.grow.cut(batch if self.grow.what == "length" else self._prepare_input(batch))
        if cut.share < 1 and self._interpolates:
            cut.batch[_INTERPOLATE] = True
        self._cuts.append(cut)
        return cut.batch

    def _begin_growing(self, grow: Grow) -> None:
        model: Any = self.accelerator.unwrap_model(self.model, keep_torch_compile=False)
        model = getattr(model, "get_base_model", lambda: model)()
        config = getattr(model, "config", None)
        if grow.what == "length" and getattr(config, "is_encoder_decoder", False):
            raise InputError(
                "Grow cannot cut the inputs of an encoder and a decoder in step. Leave out grow=, "
                "and choose rows with AutoSelect."
            )
        # The other kernels find packed sequences in any batch, and are slow on one long row.
        grow.keeps_flat = getattr(config, "_attn_implementation", None) not in ("eager", "sdpa")
        takes = inspect.signature(model.forward).parameters
        self._interpolates = grow.what == "resolution" and _INTERPOLATE in takes
        self._grown_state = self.state
        grow.plan(self._steps_of_whole_run())
        states: Any = self.state.stateful_callbacks
        if saved := states.get(GrowCallback.__name__, {}).get("syllabi"):
            grow.load_state_dict(saved, self._strict)
        for callback in self.callback_handler.callbacks:
            if isinstance(callback, GrowCallback):
                callback.grow = grow

    def _steps_of_whole_run(self) -> int:
        return self.state.max_steps


class GrowCallback(TrainerCallback, ExportableState):
    """Puts a `Grow` in `trainer_state.json`. The class's name is its key, and must not change."""

    grow: Grow | None = None

    def state(self) -> dict[str, Any]:
        return {"args": {}, "attributes": {}, "syllabi": self.grow and self.grow.state_dict()}

    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.grow = None
