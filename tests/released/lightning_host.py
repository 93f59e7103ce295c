"""A Lightning checkpoint from the middle of an epoch, with a recording."""

import lightning
import torch
from torch.utils.data import DataLoader

import syllabi as sy
from released.loaders import LEVELS, ROWS, SCORING, TASK_OF
from released.sample import Sample, logs
from syllabi.adapters.lightning import CurriculumCallback, LightningLoader
from syllabi.adapters.recording import Recorder


class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.values = torch.nn.Parameter(torch.zeros(len(ROWS)))
        self.rows, self.chances = [], []

    def loss(self, rows):
        return (self.values[rows] - 1 - rows / 7).square().mean()

    def training_step(self, rows, batch_idx):
        self.rows.append(rows.tolist())
        self.chances.append(torch.randint(1000, ()).item())  # as dropout would draw
        return self.loss(rows)

    def validation_step(self, rows, batch_idx, dataloader_idx=0):
        return {"error": self.loss(rows)}

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.3)


class SaveAtStep5(lightning.Callback):
    def on_train_batch_end(self, trainer, module, outputs, batch, batch_idx):
        if len(module.rows) == 10:
            trainer.save_checkpoint("saved.ckpt")


def fit(epochs, callbacks=(), checkpoint=None):
    torch.manual_seed(epochs)
    module, curriculum = Module(), sy.Curriculum(LEVELS, sy.PredictionGain(eta=0.1), seed=2)
    record = Recorder("recording", scoring=SCORING)
    loader = LightningLoader(
        ROWS, curriculum, task_of=TASK_OF, batch_size=2, batches_per_epoch=16, record=record
    )
    validation = {task: DataLoader([at, at + 3], 2) for at, task in enumerate(LEVELS)}
    trainer = lightning.Trainer(
        accelerator="cpu",
        max_epochs=epochs,
        accumulate_grad_batches=2,
        val_check_interval=8,
        callbacks=[CurriculumCallback(Module.loss), *callbacks],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(module, loader, validation, ckpt_path=checkpoint, weights_only=True)
    return {
        "rows": module.rows,
        "chances": module.chances,
        "probs": curriculum.probs().tolist(),
        "weights": module.values.tolist(),
        "logs": logs("recording"),
    }


SAMPLES = {
    "checkpoint": Sample(
        lambda: fit(1, [SaveAtStep5()]), lambda: fit(2, checkpoint="saved.ckpt"), tolerance=2e-3
    )
}
