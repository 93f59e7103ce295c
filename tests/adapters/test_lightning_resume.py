import lightning
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

import syllabi as sy
from adapters.lightning_helpers import ROWS, Tiny, fit, new_trainer, validation_loaders
from adapters.loader_helpers import BANDIT, GATED, SCORING, TASK_OF, TASKS
from syllabi.adapters.lightning import CurriculumCallback, LightningLoader
from syllabi.adapters.recording import Recorder
from syllabi.runlog.records import read_runs

pytestmark = pytest.mark.filterwarnings("ignore:::lightning", "ignore:.*LeafSpec")

SAVING = {
    "every step, before validation": {"every_n_train_steps": 1},
    "after validation": {"save_on_train_epoch_end": False},
    "at the end of the epoch": {"save_on_train_epoch_end": True},
}
LIMITS = {"epochs": {"max_epochs": 3}, "steps": {"max_epochs": None, "max_steps": 12}}
SHAPE = {"accumulate_grad_batches": 2, "val_check_interval": 4}


def saving(folder, **when):
    return [
        ModelCheckpoint(folder, "{step:02}", save_top_k=-1, auto_insert_metric_name=False, **when)
    ]


@pytest.mark.parametrize("limit", LIMITS)
@pytest.mark.parametrize("when", SAVING)
@pytest.mark.parametrize(
    "syllabus", [sy.Naive(sy.AtMost("error", 0.5, patience=2)), BANDIT], ids=["gated", "bandit"]
)
def test_every_checkpoint_resumes_to_the_same_rows_and_weights(tmp_path, syllabus, when, limit):
    options = {"loader": {"batches_per_epoch": 8}} | SHAPE | LIMITS[limit]
    whole = fit(syllabus, callbacks=saving(tmp_path, **SAVING[when]), **options)
    assert len(whole.seen) == 24 and len(set(whole.tasks_seen())) == 3
    paths = sorted(tmp_path.glob("0?.ckpt"))
    assert paths
    for path in paths:
        resumed = fit(syllabus, resume=path, seed=1, **options)
        assert resumed.seen == whole.seen[2 * int(path.stem) :], path.name
        assert resumed.curriculum.state_dict() == whole.curriculum.state_dict(), path.name
        torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)


def test_resume_with_batches_in_flight_logs_nothing_twice(tmp_path):
    def run(**options):
        record = Recorder(tmp_path / "record", scoring=SCORING)
        loader = {"num_workers": 2, "record": record}
        module = fit(BANDIT, loader=loader, max_epochs=2, **SHAPE, **options)
        (log,) = read_runs(tmp_path / "record")
        return module.seen, log.draws.tolist(), log.curves["compute"].tolist(), log.ending.step

    rows, *log = run(callbacks=saving(tmp_path, every_n_train_steps=6))
    assert run(resume=tmp_path / "06.ckpt") == (rows[12:], *log)


def test_a_run_stopped_by_max_steps_can_be_extended(tmp_path):
    whole = fit(GATED, **SHAPE)
    first = fit(GATED, max_steps=4, max_epochs=None, **SHAPE)
    first.trainer.save_checkpoint(tmp_path / "last.ckpt")
    second = fit(GATED, resume=tmp_path / "last.ckpt", max_steps=8, max_epochs=None, **SHAPE)
    assert first.seen + second.seen == whole.seen


def test_a_second_fit_on_a_data_module_carries_on_from_the_first(tmp_path):
    curriculum, record = sy.Curriculum(TASKS, GATED), Recorder(tmp_path)

    class Data(lightning.LightningDataModule):
        def train_dataloader(self):
            sizes = {"batch_size": 4, "batches_per_epoch": 16}
            return LightningLoader(ROWS, curriculum, task_of=TASK_OF, record=record, **sizes)

        def val_dataloader(self):
            return validation_loaders()

    module, trainer = Tiny(), new_trainer([CurriculumCallback()], **SHAPE)
    trainer.fit(module, Data())
    trainer.fit_loop.max_epochs = 2
    trainer.fit(module, Data())
    assert module.seen == fit(GATED, max_epochs=2, **SHAPE).seen
    assert next(read_runs(tmp_path)).draws.sum() == 16


class SaveAt(lightning.Callback):
    def __init__(self, batch_idx, path):
        self.batch_idx, self.path = batch_idx, path

    def on_train_batch_end(self, trainer, module, outputs, batch, batch_idx):
        if batch_idx == self.batch_idx:
            trainer.save_checkpoint(self.path)


def test_a_checkpoint_within_a_step_carries_on_with_the_rest_of_its_rows(tmp_path):
    whole = fit(GATED, callbacks=[SaveAt(4, tmp_path / "half.ckpt")], **SHAPE)
    assert fit(GATED, resume=tmp_path / "half.ckpt", **SHAPE).seen == whole.seen[5:]


def test_a_checkpoint_without_this_curriculum_is_refused(tmp_path):
    trainer = new_trainer([], max_steps=2)
    trainer.fit(Tiny(), torch.utils.data.DataLoader(ROWS, 4))
    trainer.save_checkpoint(tmp_path / "plain.ckpt")
    with pytest.raises(sy.InputError, match="no saved curriculum"):
        fit(GATED, resume=tmp_path / "plain.ckpt", max_epochs=2)

    fit(GATED, callbacks=[SaveAt(3, tmp_path / "gated.ckpt")])
    with pytest.raises(sy.InputError, match="syllabus was 'Naive' and is now 'PredictionGain'"):
        fit(BANDIT, resume=tmp_path / "gated.ckpt")


def test_a_checkpoint_saved_before_the_callback_saw_the_step_is_refused(tmp_path):
    fit(GATED, callback=SaveAt(3, tmp_path / "early.ckpt"), callbacks=[CurriculumCallback()])
    with pytest.raises(sy.InputError, match="Put CurriculumCallback before"):
        fit(GATED, resume=tmp_path / "early.ckpt")
