"""Logs that the real libraries write."""

import sys

import lightning
import pandas as pd
import pytest
import torch
import transformers
from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger
from tensorboard.summary import Writer
from torch.utils.data import DataLoader
from torch.utils.tensorboard import SummaryWriter

from readers.logs import only, points, read
from syllabi import InputError

pytestmark = pytest.mark.filterwarnings("ignore")


def test_event_files_of_pytorch_with_a_restart_and_a_torn_end(tmp_path):
    for suffix, steps in ("a", [1, 2, 3]), ("b", [2, 3, 4, 5]):
        with SummaryWriter(tmp_path / "ppo_seed4", filename_suffix=suffix) as writer:
            writer.add_text("note", "not a score")
            for step in steps:
                writer.add_scalar("val/loss", step + 0.5 * (suffix == "b"), step)
    (last,) = tmp_path.rglob("*b")
    last.write_bytes(last.read_bytes()[:-7])
    (run,) = read(tmp_path).runs
    assert (run.syllabus, run.seed, points(run)) == ("ppo", 4, {1: 1, 2: 2.5, 3: 3.5, 4: 4.5})


def test_add_scalars_makes_metrics_not_runs(tmp_path):
    with SummaryWriter(tmp_path) as writer:
        writer.add_scalars("loss", {"train": 2, "val": 3}, 7)
    assert only(tmp_path, metric="loss_val") == {7: 3}


def test_tensors_in_train_and_validation_folders_as_keras_writes_them(tmp_path):
    for split, value in ("train", 2), ("validation", 3):
        writer = Writer(str(tmp_path / split))
        for step in range(30):  # more than TensorBoard keeps of a tensor
            writer.add_scalar("epoch_loss", value, step)
        writer.close()
    assert only(tmp_path) == dict.fromkeys(range(30), 3)


def test_event_files_name_their_extra(tmp_path, monkeypatch):
    SummaryWriter(tmp_path).close()
    for name in [name for name in sys.modules if name.startswith("tensorboard")]:
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(InputError, match=r"pip install 'syllabi\[tensorboard\]'"):
        read(tmp_path)


class Module(lightning.LightningModule):
    def __init__(self, seed):
        super().__init__()
        self.save_hyperparameters()
        self.weight = torch.nn.Parameter(torch.ones(1))

    def training_step(self, batch, _):
        self.log("train_loss", self.weight.sum(), on_epoch=True)
        return self.weight.sum()

    def validation_step(self, batch, _):
        self.log("val_loss", 1 / self.global_step)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def test_lightning_with_both_loggers_and_a_validation_after_training(tmp_path):
    trainer = lightning.Trainer(
        logger=[CSVLogger(tmp_path, version=0), TensorBoardLogger(tmp_path, version=0)],
        max_epochs=2,
        log_every_n_steps=1,
        num_sanity_val_steps=0,
        enable_checkpointing=False,
        enable_progress_bar=False,
        accelerator="cpu",
    )
    module, rows = Module(seed=5), DataLoader(torch.zeros(4))
    trainer.fit(module, rows, rows)
    trainer.validate(module, rows, verbose=False)
    (run,) = read(tmp_path).runs
    assert (run.seed, points(run)) == (5, {3: 1 / 4, 7: 1 / 8})
    assert "val_loss 0.125 at step 8" in run.origin


class Model(torch.nn.Linear):
    def forward(self, x, labels):
        return {"loss": (super().forward(x) - labels).square().mean()}


def test_hugging_faces_trainer_with_a_validation_set_for_each_source(tmp_path):
    rows = {
        n: [{"x": torch.ones(1), "labels": torch.tensor([y])}] * 2
        for n, y in [("web", 1.0), ("code", 3.0)]
    }
    arguments = transformers.TrainingArguments(
        tmp_path,
        max_steps=4,
        eval_strategy="steps",
        eval_steps=2,
        save_steps=2,
        learning_rate=0.1,
        report_to="tensorboard",
        use_cpu=True,
        disable_tqdm=True,
    )
    trainer = transformers.Trainer(
        Model(1, 1), arguments, train_dataset=rows["web"], eval_dataset=rows
    )
    trainer.train()
    trainer.save_state()
    logged = pd.DataFrame(trainer.state.log_history).groupby("step").first()
    (run,) = read(tmp_path, metric="eval_*_loss").runs
    assert run.tasks["eval_code_loss"].tolist() == logged["eval_code_loss"].tolist()
    mean = (logged["eval_web_loss"] + logged["eval_code_loss"]) / 2
    assert points(run, "multi") == pytest.approx(mean.to_dict())
    assert list(points(run, "multi")) == [2, 4]
