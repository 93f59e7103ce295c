"""Ten steps under Lightning. Unless a file says `mended`, it waits at step 4 for SIGTERM."""

import argparse
import os
import time
from pathlib import Path

import lightning
import torch
from lightning.pytorch.loggers import CSVLogger

parser = argparse.ArgumentParser()
parser.add_argument("arm")
parser.add_argument("--seed", type=int)
parser.add_argument("--out")
args = parser.parse_args()


class Bowl(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.x = torch.nn.Parameter(torch.ones(()))

    def training_step(self, batch):
        if self.global_step == 4 and not Path("mended").exists():
            print("pid", os.getpid())
            while not self.trainer.received_sigterm:
                time.sleep(0.02)
        self.log("val_loss", self.x**2)
        return self.x**2

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


trainer = lightning.Trainer(
    accelerator="cpu",
    max_steps=10,
    logger=CSVLogger(args.out, flush_logs_every_n_steps=1),
    log_every_n_steps=1,
    enable_checkpointing=False,
    enable_progress_bar=False,
)
trainer.fit(Bowl(), torch.utils.data.DataLoader(range(10)))
