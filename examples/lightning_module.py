"""Teaches a GRU the parity of up to 32 bits in Lightning, the shortest rows first.

pip install 'syllabi[lightning]'
python examples/lightning_module.py --epochs 1
python examples/lightning_module.py --resume
"""

import argparse

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from torch import nn
from torch.utils.data import DataLoader

import syllabi as sy
from syllabi.adapters.lightning import CurriculumCallback, LightningLoader
from syllabi.adapters.splits import by_score, length


class Parity(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.gru = nn.GRU(1, 16, batch_first=True)
        self.head = nn.Linear(16, 2)

    def forward(self, bits: torch.Tensor) -> torch.Tensor:
        states, _ = self.gru(2.0 * bits[..., None])
        return self.head(states[:, -1])

    def training_step(self, bits: torch.Tensor, batch_idx: int) -> torch.Tensor:
        return nn.functional.cross_entropy(self(bits), bits.sum(1) % 2)

    def validation_step(self, bits: torch.Tensor, batch_idx: int, dataloader_idx: int = 0) -> dict:
        return {"accuracy": (self(bits).argmax(1) == bits.sum(1) % 2).float().mean()}

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=0.02)


def sequences(count: int) -> list[torch.Tensor]:
    """Rows of 1 to 32 bits, most of them short."""
    return [torch.randint(2, (int(33**share),)) for share in torch.rand(count).tolist()]


def pad(rows: list[torch.Tensor]) -> torch.Tensor:
    return nn.utils.rnn.pad_sequence(rows, batch_first=True)  # zeros leave the parity as it is


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--epochs", type=int, default=3, help="in all, with those resumed")
    parser.add_argument("--out", default="parity-lightning", help="for the checkpoint and the log")
    parser.add_argument("--resume", action="store_true")
    options = parser.parse_args(arguments)

    lightning.seed_everything(0)
    train, held_out, module = sequences(4_000), sequences(500), Parity()
    settings = {
        "max_epochs": options.epochs,
        "val_check_interval": 25,
        "gradient_clip_val": 1.0,
        "logger": CSVLogger(options.out),
        "enable_progress_bar": False,
        "enable_model_summary": False,
    }
    saving = ModelCheckpoint(f"{options.out}/checkpoints", "last", enable_version_counter=False)
    resume = f"{options.out}/checkpoints/last.ckpt" if options.resume else None

    split = by_score(train, length(), buckets=5)
    curriculum = sy.Curriculum(split.tasks, sy.LookBack(until=sy.AtLeast("accuracy", 0.95)))
    sizes = {"batch_size": 32, "batches_per_epoch": 75}
    loader = LightningLoader(train, curriculum, task_of=split.task_of, collate_fn=pad, **sizes)
    parts = split.divide(held_out)
    validation = {task: DataLoader(rows, 128, collate_fn=pad) for task, rows in parts.items()}
    trainer = lightning.Trainer(callbacks=[CurriculumCallback(), saving], **settings)
    trainer.fit(module, loader, validation, ckpt_path=resume)
    print(curriculum.explain())


if __name__ == "__main__":
    main()
