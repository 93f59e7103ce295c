"""A curriculum neither ends a run that Lightning would survive, nor shows in its figures."""

import math

import pytest
import torch
import torchmetrics
from lightning.pytorch.plugins import MixedPrecision

import syllabi as sy
from adapters.lightning_helpers import Listener, Tiny, fit
from adapters.loader_helpers import GATED
from syllabi.adapters.lightning import CurriculumCallback

pytestmark = pytest.mark.filterwarnings("ignore:::lightning", "ignore:.*LeafSpec")

GAIN = ("loss", "loss_after")


def steps_heard(syllabus):
    return [feedback.id for feedback in syllabus.feedback()]


@pytest.mark.parametrize(("step", "value"), [(0, math.nan), (3, math.inf)])
def test_one_loss_that_is_not_finite_is_skipped(step, value):
    class Spiking(Tiny):
        def loss(self, batch):
            return super().loss(batch) + (value if self.trainer.fit_loop.batch_idx == step else 0)

    syllabus, callback = Listener(GAIN), CurriculumCallback(Spiking.loss)
    with pytest.warns(UserWarning, match=f"skipped training.*loss={value}"):
        fit(syllabus, make_module=Spiking, callback=callback)
    assert steps_heard(syllabus) == [n for n in range(16) if n != step]


def test_a_wrong_loss_of_is_still_refused_when_the_first_loss_is_not_finite():
    class Spiking(Tiny):
        def training_step(self, batch, batch_idx):
            return self.loss(batch) + (0 if batch_idx else math.nan)

    callback = CurriculumCallback(lambda module, batch: 2 * module.loss(batch))
    with pytest.warns(UserWarning), pytest.raises(sy.InputError, match="a second pass"):
        fit(Listener(GAIN), make_module=Spiking, callback=callback)


@pytest.mark.parametrize("fused", [False, True])
def test_in_float16_the_gradient_is_unscaled_and_an_overflow_is_skipped(fused):
    class Overflowing(Tiny):
        def on_after_backward(self):
            if self.global_step == 2:
                self.layers[-1].bias.grad.fill_(math.inf)

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters(), fused=fused)

    single, half = Listener(("grad_norm",)), Listener(("grad_norm",))
    fit(single)
    scaler = torch.amp.GradScaler("cpu", init_scale=256)
    with pytest.warns(UserWarning, match="overflowed"):
        fit(half, make_module=Overflowing, plugins=[MixedPrecision("16-mixed", "cpu", scaler)])
    assert steps_heard(half) == [n for n in range(16) if n != 2]
    assert half.heard("grad_norm")[0] == pytest.approx(single.heard("grad_norm")[0], rel=0.01)


@pytest.mark.parametrize("outputs", [{"error": math.nan}, None])
def test_a_round_of_validation_with_no_score_is_skipped(outputs):
    class Failing(Tiny):
        def validation_step(self, batch, batch_idx, dataloader_idx=0):
            return outputs if self.global_step == 8 else {"error": 0}

    with pytest.warns(UserWarning, match="skipped validation"):
        module = fit(GATED, make_module=Failing, val_check_interval=4)
    assert module.tasks_seen() == ["easy"] * 4 + ["medium"] * 8 + ["hard"] * 4


@pytest.mark.parametrize("accumulated", [1, 4])
def test_in_pure_bfloat16_a_small_gain_is_resolved_and_none_is_invented(accumulated):
    def gains(rate):
        syllabus = Listener(GAIN)
        options = {"precision": "bf16-true", "accumulate_grad_batches": accumulated}
        fit(syllabus, make_module=lambda: Tiny(rate), max_epochs=accumulated, **options)
        return [f.metrics["loss"] - f.metrics["loss_after"] for f in syllabus.feedback()]

    small = gains(1e-3)
    assert len(small) == 16 and small.count(0) <= 1 and sum(small) > 0
    with pytest.warns(UserWarning, match="a gain of 0"):
        assert gains(0) == [0] * 16


def test_passes_through_the_training_code_leave_no_log_metric_or_buffer():
    class Keeping(Tiny):
        def __init__(self):
            super().__init__()
            torch.nn.utils.parametrizations.spectral_norm(self.layers[0])
            self.register_buffer("batches", torch.zeros(()))
            self.total = torchmetrics.SumMetric()

        def training_step(self, batch, batch_idx):
            loss = self.loss(batch)
            self.batches = self.batches + 1
            self.total(loss.detach())
            self.log_dict({"loss": loss}, on_epoch=True)
            return loss

    callback = CurriculumCallback(lambda module, batch: module.training_step(batch, 0))
    plain = fit(sy.Uniform(), make_module=Keeping)
    measured = fit(Listener((*GAIN, "probe_loss")), make_module=Keeping, callback=callback)
    torch.testing.assert_close(measured.state_dict(), plain.state_dict(), rtol=0, atol=0)
    assert measured.total.compute() == plain.total.compute()
    assert measured.trainer.callback_metrics == plain.trainer.callback_metrics
