"""Checkpoints of Trainer, Lightning and GRPO, from the middle of a run, with each chooser."""

import shutil
from pathlib import Path

import lightning
import torch
from transformers import TrainingArguments

import syllabi as sy
from released.huggingface_hosts import ARGUMENTS, grpo_trainer
from released.later_loaders import DATA, SAVED_AT, SOURCES, STEPS, TOPICS, losses
from released.loaders import LEVELS
from released.sample import Sample
from syllabi.adapters.huggingface import CurriculumTrainer
from syllabi.adapters.lightning import CurriculumCallback, LightningLoader
from syllabi.adapters.splits import by_label

SPLIT = by_label(DATA, TOPICS)


def collate(rows):
    tokens = [torch.tensor(row["input_ids"]) for row in rows]
    padded = torch.nn.utils.rnn.pad_sequence(tokens, batch_first=True)
    return {"input_ids": padded, "labels": torch.zeros(len(rows))}


class Scripted(lightning.LightningModule):
    """Its losses follow a script, so that no draw hinges on the last bits of a trained weight."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))
        self.register_buffer("batches", torch.tensor(0))
        self.rows = []

    def forward(self, input_ids, labels):
        self.rows.append(input_ids[:, 0].tolist())
        errors = torch.tensor(losses(self.rows[-1], self.batches.item() // 2)).float()
        self.batches += 1
        return {"loss": torch.nn.functional.l1_loss(errors + 0 * self.weight, labels)}

    def training_step(self, batch, batch_idx):
        return self(**batch)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


class Saving(lightning.Callback):
    def on_train_batch_end(self, trainer, module, outputs, batch, batch_idx):
        if module.batches == 2 * SAVED_AT:
            trainer.save_checkpoint("saved.ckpt")


def hugging_face(train, saved_at):
    def begin():
        train(None)
        kept = Path(f"out/checkpoint-{saved_at}").rename("checkpoint")
        shutil.rmtree("out")
        (kept / "training_args.bin").unlink()  # never read

    return Sample(begin, lambda: train("checkpoint"))


def trainer(data, chooser=lambda: None, **options):
    def train(checkpoint):
        arguments = ARGUMENTS | {"save_steps": SAVED_AT, "max_steps": STEPS}
        made = CurriculumTrainer(
            Scripted(),
            TrainingArguments(**arguments, per_device_train_batch_size=4),
            data_collator=collate,
            train_dataset=data(),
            curriculum=chooser(),
            **options,
        )
        made.train(resume_from_checkpoint=checkpoint)
        return made.model.rows

    return hugging_face(train, SAVED_AT)


def grpo(chooser, **options):
    def train(checkpoint):
        made, prompted = grpo_trainer(chooser(), max_steps=40, save_steps=25, **options)
        made.train(resume_from_checkpoint=checkpoint)
        return prompted

    return hugging_face(train, 25)


def fitted(data, **options):
    def fit(checkpoint=None):
        loader = LightningLoader(
            *data(), batch_size=4, batches_per_epoch=40, collate_fn=collate, **options
        )
        lightning.Trainer(
            accelerator="cpu",
            max_steps=STEPS,
            accumulate_grad_batches=2,
            callbacks=[CurriculumCallback(), Saving()],
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        ).fit(module := Scripted(), loader, ckpt_path=checkpoint, weights_only=True)
        return module.rows

    return Sample(fit, lambda: fit("saved.ckpt"))


def curriculum(*seed):
    return sy.Curriculum(SPLIT.tasks, sy.Auto("loss", "lower"), *seed)


def selection(*seed):
    return sy.Selection(len(DATA), sy.AutoSelect(), STEPS, *seed)


SAMPLES = {
    "trainer-curriculum": trainer(lambda: DATA, curriculum, task_of=SPLIT.task_of),
    "trainer-selection": trainer(lambda: DATA, lambda: selection(3)),
    "trainer-mixture": trainer(lambda: sy.Mixture(SOURCES)),
    "lightning-curriculum": fitted(lambda: (DATA, curriculum(3)), task_of=SPLIT.task_of),
    "lightning-selection": fitted(lambda: (DATA, selection())),
    "lightning-mixture": fitted(lambda: [sy.Mixture(SOURCES, sy.ADO(), seed=3, budget=1_280)]),
    "grpo-selection": grpo(lambda: sy.Selection(30, sy.AutoSelect())),
    "grpo-curriculum": grpo(
        lambda: sy.Curriculum(LEVELS, sy.Learnability(), 3),
        task_of="level",
    ),
}
