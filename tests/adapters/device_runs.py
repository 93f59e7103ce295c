"""The same short run in each host, on any device, for the tests with and without a GPU."""

import contextlib
import os
from unittest import mock

import lightning
import torch
import transformers
from lightning.pytorch.accelerators import CPUAccelerator
from lightning.pytorch.strategies import SingleDeviceStrategy
from torch.nn import functional
from torch.utils.data import DataLoader

import syllabi as sy
from adapters.lightning_helpers import new_trainer
from adapters.listening import Even, Weigher, heard, losses_heard, rounds
from syllabi.adapters.dataloader import CurriculumLoader
from syllabi.adapters.huggingface import CurriculumTrainer
from syllabi.adapters.lightning import CurriculumCallback, LightningLoader

ROWS = [
    {"input_ids": (row + torch.arange(5)) % 30, "labels": (row * torch.arange(5)) % 3}
    for row in range(24)
]
TASKS = ["a", "b"]
EVERYTHING = ("loss", "loss_after", "probe_loss", "grad_norm", "weight_norm_after")


class Weighing(Weigher):
    """Picks the same rows whatever it hears."""

    def rates(self, state):
        return 1 + 0 * super().rates(state)


def chooser_for(kind, validation=()):
    """A chooser, and the options that go with it."""
    if kind == "rows":
        return sy.Selection(len(ROWS), Weighing(), seed=0), {}
    needs = EVERYTHING if kind == "extra passes" else ("loss",)
    curriculum = sy.Curriculum(sy.Tasks.named(TASKS), Even(needs, validation), seed=0)
    return curriculum, {"task_of": TASKS * 12, "mixed": kind == "mixed"}


def feedback_of(chooser):
    if isinstance(chooser, sy.Selection):
        return torch.tensor(losses_heard(chooser)).nan_to_num()
    told = [*heard(chooser), *(scores for each in rounds(chooser) for scores in each)]
    return torch.tensor([value for each in told for _, value in sorted(each.items())])


class Tagger(lightning.LightningModule):
    def __init__(self, dropout=0.0):
        super().__init__()
        torch.manual_seed(0)
        layers = torch.nn.Embedding(30, 8), torch.nn.Dropout(dropout), torch.nn.Linear(8, 3)
        self.layers = torch.nn.Sequential(*layers)

    def forward(self, input_ids, labels):
        logits = self.layers(input_ids).flatten(0, 1)
        loss = functional.cross_entropy(logits, labels.flatten())
        return {"loss": loss + 0.1 * functional.mse_loss(logits[:, 0], labels.flatten().float())}

    def training_step(self, batch, batch_idx=0):
        return self(**batch) | {"cost": batch["labels"].sum()}

    def validation_step(self, batch, batch_idx, dataloader_idx=0):
        return self(**batch)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def in_a_loop(folder, device, kind, steps, half=None, dropout=0.0):
    chooser, options = chooser_for(kind)
    model = Tagger(dropout).to(device)
    optimiser = model.configure_optimizers()
    loader = CurriculumLoader(ROWS, chooser, batch_size=4, steps=steps, **options)
    for draw, batch in loader:
        batch = {name: each.to(device) for name, each in batch.items()}
        casting = torch.autocast(device, half) if half else contextlib.nullcontext()
        with loader.observing(draw), casting:
            loss = model(**batch)["loss"]
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
    return feedback_of(chooser)


def in_trainer(folder, device, kind, steps, half=None, dropout=0.0):
    class Arguments(transformers.TrainingArguments):
        @property
        def device(self):
            own = super().device  # which also starts Accelerate
            return torch.device(device) if device == "meta" else own

        @property
        def n_gpu(self):  # several in one process are refused
            return min(super().n_gpu, 1)

    chooser, options = chooser_for(kind)
    settings = {"max_steps": steps, "per_device_train_batch_size": 2, "optim": "sgd"}
    settings |= {"gradient_accumulation_steps": 2, "learning_rate": 0.1, "save_strategy": "no"}
    settings |= {"report_to": "none", "disable_tqdm": True, "lr_scheduler_type": "constant"}
    settings |= {"bf16": half == torch.bfloat16, "fp16": half == torch.float16}
    settings |= {"use_cpu": device != "cuda", "dataloader_pin_memory": device == "cuda"}
    with mock.patch.dict(os.environ, ACCELERATE_TORCH_DEVICE=device):
        args = Arguments(str(folder), **settings)
        model = Tagger(dropout)
        CurriculumTrainer(model, args, train_dataset=ROWS, curriculum=chooser, **options).train()
    assert model.layers[0].weight.device.type == device
    return feedback_of(chooser)


class Anywhere(CPUAccelerator):
    def setup_device(self, device):
        pass


def in_lightning(folder, device, kind, steps, half=None, dropout=0.0):
    chooser, options = chooser_for(kind, validation=("loss",))
    loader = LightningLoader(ROWS, chooser, batch_size=2, batches_per_epoch=2 * steps, **options)
    settings = {"accelerator": device, "devices": 1, "accumulate_grad_batches": 2}
    settings["precision"] = {None: 32, torch.bfloat16: "bf16-mixed", torch.float16: "16-mixed"}[
        half
    ]
    if device == "meta":
        settings |= {"accelerator": Anywhere(), "strategy": SingleDeviceStrategy("meta")}
    validation = {task: DataLoader(ROWS[:steps], 1) for task in TASKS}
    trainer = new_trainer([CurriculumCallback(Tagger.training_step)], **settings)
    trainer.fit(Tagger(dropout), loader, validation)
    return feedback_of(chooser)


RUNS = [
    (host, kind)
    for host in (in_a_loop, in_trainer, in_lightning)
    for kind in ("rows", "mixed", "tasks", "extra passes")
    if (host, kind) != (in_a_loop, "extra passes")
]
