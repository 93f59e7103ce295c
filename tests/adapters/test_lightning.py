import csv
from functools import partial

import pytest
import torch
from lightning.pytorch.callbacks import GradientAccumulationScheduler
from lightning.pytorch.loggers import CSVLogger
from torch.utils.data import DataLoader

import syllabi as sy
from adapters.lightning_helpers import ROWS, Listener, Tiny, fit, new_trainer, validation_loaders
from adapters.loader_helpers import (
    BANDIT,
    EVERY_SYLLABUS,
    GATED,
    SCORING,
    TASK_OF,
    TASKS,
    new_loader,
    train,
)
from syllabi.adapters.lightning import CurriculumCallback, LightningLoader
from syllabi.adapters.recording import Recorder
from syllabi.runlog.records import read_runs

pytestmark = pytest.mark.filterwarnings("ignore:::lightning", "ignore:.*LeafSpec")

EVERYTHING = (
    *("loss", "loss_after", "probe_loss", "probe_loss_after"),
    *("weight_norm", "weight_norm_after", "grad_norm"),
)


@pytest.mark.parametrize("name", EVERY_SYLLABUS)
def test_every_syllabus_trains_with_one_task_a_step(name):
    module = fit(EVERY_SYLLABUS[name], accumulate_grad_batches=2, val_check_interval=4)
    tasks = module.tasks_seen()
    assert len(tasks) == 16 and tasks[::2] == tasks[1::2]
    assert module.curriculum.step == 8
    assert module.curriculum.state_dict()["unheard"] == []


def test_micro_batches_across_epochs_are_the_plain_loaders_batches_in_pieces():
    seen = fit(sy.Uniform(), accumulate_grad_batches=2, max_epochs=2).seen
    whole = train(new_loader(sy.Uniform(), batch_size=8, steps=16))
    assert [a + b for a, b in zip(seen[::2], seen[1::2], strict=True)] == [r for _, _, r in whole]


def test_validation_opens_the_gate_in_mid_epoch_and_the_sanity_check_does_not():
    module = fit(GATED, make_module=partial(Tiny, learnt_at=(0, 9, 0)), val_check_interval=4)
    assert module.tasks_seen() == ["easy"] * 4 + ["medium"] * 8 + ["hard"] * 4


def test_validation_is_averaged_by_rows_and_only_during_fit():
    class MeanRow(Tiny):
        def validation_step(self, batch, batch_idx, dataloader_idx=0):
            return batch[0].float().mean()

    syllabus = Listener(validation=("loss",))
    module = fit(syllabus, make_module=MeanRow)
    module.trainer.validate(module, validation_loaders(), verbose=False)
    assert syllabus.rounds() == [{0: {"loss": 4.5}, 1: {"loss": 5.5}, 2: {"loss": 6.5}}]


def test_feedback_covers_the_whole_step_and_goes_to_its_draw_when_workers_read_ahead():
    class Costed(Tiny):
        def training_step(self, batch, batch_idx):
            mean = batch[0].float().mean()
            return super().training_step(batch, 0) | {"mean": mean, "cost": 5}

        def loss(self, batch):
            return super().loss(batch) * 0 + batch[0].sum()

    syllabus = Listener(("loss", "mean"))
    module = fit(syllabus, make_module=Costed, accumulate_grad_batches=2, loader={"num_workers": 2})
    steps = [a + b for a, b in zip(module.seen[::2], module.seen[1::2], strict=True)]
    assert [(f.task_index, f.cost, f.metrics) for f in syllabus.feedback()] == [
        (rows[0] % 3, 10, {"loss": sum(rows) / 2, "mean": sum(rows) / 8}) for rows in steps
    ]


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
def test_a_model_that_does_not_learn_shows_no_gain_despite_dropout(precision):
    syllabus, frozen = Listener(EVERYTHING), partial(Tiny, learning_rate=0)
    fit(syllabus, make_module=frozen, accumulate_grad_batches=2, precision=precision)
    for name in ("loss", "probe_loss", "weight_norm"):
        assert syllabus.heard(f"{name}_after") == pytest.approx(syllabus.heard(name), rel=1e-6)
    assert syllabus.heard("probe_loss") != syllabus.heard("loss")


def test_the_gain_of_a_small_step_is_the_rate_times_the_unclipped_gradient_norm():
    syllabus = Listener(EVERYTHING)
    options = {"accumulate_grad_batches": 2, "gradient_clip_val": 0.01, "precision": "64-true"}
    fit(syllabus, make_module=partial(Tiny, learning_rate=1e-3), **options)
    for feedback in syllabus.feedback():
        gain = feedback.metrics["loss"] - feedback.metrics["loss_after"]
        assert gain == pytest.approx(1e-3 * 0.01 * feedback.metrics["grad_norm"], rel=1e-3)


@pytest.mark.parametrize("dropout", ["matched", "off"])
def test_extra_passes_leave_training_as_it_would_have_been(dropout):
    plain = fit(sy.Uniform())
    measured = fit(Listener(EVERYTHING), callback=CurriculumCallback(Tiny.loss, dropout=dropout))
    torch.testing.assert_close(measured.state_dict(), plain.state_dict(), rtol=0, atol=0)


def test_a_loss_that_is_not_the_training_loss_is_refused_unless_dropout_is_off():
    def doubled(module, batch):
        return 2 * module.loss(batch)

    with pytest.raises(sy.InputError, match="pass dropout='off'"):
        fit(BANDIT, callback=CurriculumCallback(doubled))
    syllabus = Listener(("loss", "loss_after"))
    callback = CurriculumCallback(lambda module, batch: 7 + module.training, dropout="off")
    fit(syllabus, callback=callback)
    assert syllabus.heard("loss") == syllabus.heard("loss_after") == [7] * 16


def test_manual_optimisation_and_skipped_steps():
    class Manual(Tiny):
        automatic_optimization = False

        def training_step(self, batch, batch_idx):
            self.zero_grad()
            self.manual_backward(loss := self.loss(batch))
            self.optimizers().step()
            return loss

    class Skipping(Tiny):
        def training_step(self, batch, batch_idx):
            return self.loss(batch) if batch_idx % 4 else None

    manual, automatic, skipping = (Listener(EVERYTHING) for _ in range(3))
    fit(manual, make_module=Manual)
    fit(automatic)
    assert manual.feedback() == automatic.feedback()
    fit(skipping, make_module=Skipping)
    assert [feedback.id for feedback in skipping.feedback()] == [n for n in range(16) if n % 4]


def test_figures_reach_the_logger_and_the_run_is_recorded(tmp_path):
    logger = CSVLogger(tmp_path)
    record = Recorder(tmp_path / "record", scoring=SCORING)
    fit(GATED, logger=logger, val_check_interval=4, loader={"record": record})
    with open(f"{logger.log_dir}/metrics.csv") as file:
        rungs = [(int(row["step"]), float(row["curriculum/rung"])) for row in csv.DictReader(file)]
    assert rungs == [(3, 1), (7, 2), (11, 2), (15, 2)]
    (run,) = read_runs(tmp_path / "record")
    assert run.draws.tolist() == [[4, 0, 0], [0, 4, 0], [0, 0, 4], [0, 0, 4]]
    assert run.curves["target"].tolist() == [1, 1, 0, 0]
    assert run.ending.compute == pytest.approx(16 + 2 / 3)  # two gate checks of 4 rows


class Untouchable(Tiny):
    def training_step(self, batch, batch_idx):
        raise AssertionError("training began")


class Iterating(Tiny):
    def training_step(self, dataloader_iter):
        raise AssertionError("training began")


@pytest.mark.parametrize(
    ("syllabus", "options", "message"),
    [
        (GATED, {"validation": None}, r"as \{task: loader\}"),
        (GATED, {"limit_val_batches": 0}, "limit_val_batches"),
        (GATED, {"validation": lambda: list(validation_loaders().values())}, "by task"),
        (GATED, {"validation": lambda: {"easy": DataLoader(ROWS)}}, "of 'medium', 'hard'"),
        (sy.Naive(sy.AtLeast("accuracy", 1)), {}, "needs 'accuracy'.*returned 'error'"),
        (BANDIT, {"callback": CurriculumCallback()}, r"CurriculumCallback\(loss_of="),
        (BANDIT, {"accumulate_grad_batches": 2, "val_check_interval": 3}, "a multiple of 2"),
        (GATED, {"accumulate_grad_batches": 3}, "would end within a draw"),
        (GATED, {"callbacks": [GradientAccumulationScheduler({0: 2})]}, "Replace Gradient"),
        (GATED, {"reload_dataloaders_every_n_epochs": 1}, "Remove reload"),
        (GATED, {"overfit_batches": 2}, "Remove overfit_batches"),
        (GATED, {"make_module": Iterating}, "dataloader_iter"),
    ],
)
def test_a_set_up_that_cannot_be_honoured_is_refused_before_training(syllabus, options, message):
    with pytest.raises(sy.InputError, match=message):
        fit(syllabus, **{"make_module": Untouchable} | options)


def test_the_loader_and_the_callback_each_ask_for_the_other():
    curriculum = sy.Curriculum(TASKS, sy.Uniform())
    loader = LightningLoader(ROWS, curriculum, task_of=TASK_OF, batch_size=4, batches_per_epoch=4)
    with pytest.raises(sy.InputError, match="needs Trainer"):
        new_trainer([]).fit(Untouchable(), loader)
    with pytest.raises(sy.InputError, match=r"or a LightningLoader.*got CurriculumLoader"):
        new_trainer([CurriculumCallback()]).fit(Untouchable(), new_loader())


def test_the_older_package_name_is_refused():
    import pytorch_lightning

    class Module(pytorch_lightning.LightningModule):
        training_step = Untouchable.training_step

        def configure_optimizers(self):
            return torch.optim.SGD([torch.zeros(1)])

    curriculum = sy.Curriculum(TASKS, sy.Uniform())
    loader = LightningLoader(ROWS, curriculum, task_of=TASK_OF, batch_size=4, batches_per_epoch=4)
    # Lightning 2.5 refuses the callback itself, in words of its own.
    with pytest.raises(
        ValueError, match=r"from lightning, not pytorch_lightning|Expected a parent"
    ):
        options = {"callbacks": [CurriculumCallback()], "barebones": True, "max_epochs": 1}
        pytorch_lightning.Trainer(**options).fit(Module(), loader)


def test_faults_that_only_training_can_show_stop_it_at_once():
    class Stopping(Tiny):
        def on_train_batch_start(self, batch, batch_idx):
            return -1

    with pytest.raises(sy.InputError, match=r"needs 'abs_advantage'.*'success'"):
        fit(sy.Learnability("abs_advantage"))
    with pytest.raises(sy.InputError, match="did not train on it"):
        fit(GATED, make_module=Stopping, max_epochs=2)
