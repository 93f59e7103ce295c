"""Lets AutoSelect choose the rows for a small classifier in Lightning, a tenth of them mislabelled.

pip install 'syllabi[lightning]'
python examples/lightning_selection.py
"""

import lightning
import torch
from torch import nn
from torch.utils.data import TensorDataset

import syllabi as sy
from syllabi.adapters.lightning import CurriculumCallback, LightningLoader

ROWS, WRONG = 1_000, 100


class Classifier(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 4))

    def training_step(self, batch: list[torch.Tensor], batch_idx: int) -> torch.Tensor:
        points, labels = batch
        return nn.functional.cross_entropy(self.layers(points), labels)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=0.01)


def main() -> None:
    torch.manual_seed(0)
    points = torch.randn(ROWS, 4)
    labels = points.argmax(1)
    labels[:WRONG] = (labels[:WRONG] + torch.randint(1, 4, (WRONG,))) % 4
    train = TensorDataset(points, labels)
    settings = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}

    selection = sy.Selection(len(train), sy.AutoSelect(), steps=300)
    loader = LightningLoader(train, selection, batch_size=50, batches_per_epoch=20)
    trainer = lightning.Trainer(callbacks=[CurriculumCallback()], max_steps=300, **settings)
    trainer.fit(Classifier(), loader)

    suspects = selection.suspects()
    print(selection.explain())
    print(f"{(suspects < WRONG).sum()} of the {len(suspects)} suspects have a wrong label.")


if __name__ == "__main__":
    main()
