"""A checkpoint of the Hugging Face Trainer, and one of TRL's GRPO trainer."""

import os

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

from pathlib import Path

import torch
from datasets import Dataset
from tokenizers import Regex, Tokenizer, models, pre_tokenizers
from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast, TrainingArguments
from trl import GRPOConfig

import syllabi as sy
from released.loaders import LEVELS, ROWS, TASK_OF
from released.sample import Sample, logs
from syllabi.adapters.huggingface import CurriculumTrainer
from syllabi.adapters.recording import Recorder
from syllabi.adapters.trl import CurriculumGRPOTrainer

SAVED_AT = 5
ARGUMENTS = {
    "output_dir": "out",
    "use_cpu": True,
    "report_to": "none",
    "disable_tqdm": True,
    "dataloader_pin_memory": False,
    "optim": "sgd",
    "lr_scheduler_type": "constant",
    "gradient_accumulation_steps": 2,
    "save_steps": SAVED_AT,
}


class Table(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.values = torch.nn.Parameter(torch.zeros(len(ROWS)))
        self.rows = []

    def forward(self, row, labels):
        if torch.is_grad_enabled():
            self.rows.append(row.tolist())
        return {"loss": (self.values[row] - labels).square().mean()}


def train(steps, checkpoint=None):
    data = Dataset.from_dict({"row": ROWS, "labels": [1 + r / 7 for r in ROWS], "level": TASK_OF})
    trainer = CurriculumTrainer(
        model=Table(),
        args=TrainingArguments(
            **ARGUMENTS,
            max_steps=steps,
            learning_rate=0.3,
            per_device_train_batch_size=2,
            eval_strategy="steps",
            eval_steps=3,
        ),
        train_dataset=data,
        eval_dataset=data.select(range(6)),
        curriculum=sy.Curriculum(LEVELS, sy.PredictionGain(eta=0.1), seed=2),
        task_of="level",
        record=Recorder("recording", scoring=sy.Scoring("loss", "lower")),
    )
    trainer.train(resume_from_checkpoint=checkpoint)
    return {
        "rows": trainer.model.rows,
        "probs": trainer.curriculum.probs().tolist(),
        "weights": trainer.model.values.tolist(),
        "logs": logs("recording"),
    }


def grpo_trainer(curriculum, max_steps, save_steps=SAVED_AT, **options):
    """The trainer, and a list that it fills with each generation's prompts."""
    prompted = []

    def judge(prompts, **columns):
        """Blind to the completions, so that no draw hinges on a sampled token."""
        prompted.append([int(prompt) for prompt in prompts])
        return [float(at % 4 < int(prompt) % 5) for at, prompt in enumerate(prompts)]

    vocabulary = {token: number for number, token in enumerate([*"0123456789", "<end>", "<pad>"])}
    core = Tokenizer(models.WordLevel(vocabulary, unk_token="<pad>"))
    core.pre_tokenizer = pre_tokenizers.Split(Regex("."), "isolated")
    tokens = {"vocab_size": 12, "bos_token_id": 10, "eos_token_id": 10, "pad_token_id": 11}
    trainer = CurriculumGRPOTrainer(
        GPT2LMHeadModel(GPT2Config(n_embd=4, n_layer=1, n_head=1, n_positions=8, **tokens)),
        reward_funcs=[judge],
        args=GRPOConfig(
            **ARGUMENTS | {"save_steps": save_steps},
            max_steps=max_steps,
            num_generations=4,
            per_device_train_batch_size=4,
            max_completion_length=2,
            bf16=False,
        ),
        processing_class=PreTrainedTokenizerFast(
            tokenizer_object=core, eos_token="<end>", pad_token="<pad>"
        ),
        train_dataset=Dataset.from_dict({"prompt": [f"{r:02}" for r in ROWS], "level": TASK_OF}),
        curriculum=curriculum,
        success="judge",
        **options,
    )
    return trainer, prompted


def train_grpo(steps, checkpoint=None):
    curriculum = sy.Curriculum(LEVELS, sy.Learnability(), seed=2)
    trainer, prompted = grpo_trainer(curriculum, steps, task_of="level")
    trainer.train(resume_from_checkpoint=checkpoint)
    return {"rows": prompted, "probs": trainer.curriculum.probs().tolist()}


def checkpoint_of(run):
    def begin():
        run(SAVED_AT)
        for unread in [*Path("out").rglob("training_args.bin"), *Path("out").glob("README.md")]:
            unread.unlink()

    return Sample(begin, lambda: run(16, f"out/checkpoint-{SAVED_AT}"), tolerance=2e-3)


SAMPLES = {"trainer": checkpoint_of(train), "grpo": checkpoint_of(train_grpo)}
