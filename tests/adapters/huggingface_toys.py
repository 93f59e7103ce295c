"""Tiny models, tokenizers and data for the Trainer and GRPO tests, built with no network."""

import os

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import gc
import string

import numpy as np
import torch
from datasets import Dataset
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers
from transformers import (
    DataCollatorForSeq2Seq,
    GPT2Config,
    GPT2LMHeadModel,
    PreTrainedTokenizerFast,
    TrainerCallback,
    TrainingArguments,
    set_seed,
)

import syllabi as sy
from syllabi.adapters.huggingface import CurriculumTrainer
from syllabi.data.undisturbed import replaced

LEVELS = sy.Tasks.ordered(["easy", "medium", "hard"])
ROWS_PER_LEVEL = 10
QUIET = {"use_cpu": True, "report_to": "none", "disable_tqdm": True, "dataloader_pin_memory": False}


def tokenizer(characters=string.printable):
    vocabulary = {token: number for number, token in enumerate([*characters, "<end>", "<pad>"])}
    core = Tokenizer(models.WordLevel(vocabulary, unk_token="<pad>"))
    core.pre_tokenizer = pre_tokenizers.Split(Regex(r"[\s\S]"), "isolated")
    core.decoder = decoders.Fuse()
    template = "{% for message in messages %}{{ message['content'] }}{% endfor %}"
    return PreTrainedTokenizerFast(
        tokenizer_object=core, eos_token="<end>", pad_token="<pad>", chat_template=template
    )


def gpt(characters=string.printable, dropout=0.1):
    set_seed(0)
    end = len(characters)
    sizes = {"vocab_size": end + 2, "n_embd": 16, "n_layer": 1, "n_head": 2, "n_positions": 160}
    tokens = {"bos_token_id": end, "eos_token_id": end, "pad_token_id": end + 1}
    dropouts = dict.fromkeys(["resid_pdrop", "embd_pdrop", "attn_pdrop"], dropout)
    return GPT2LMHeadModel(GPT2Config(**sizes, **tokens, **dropouts))


def saved_gpt(folder):
    gpt().save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return str(folder)


def sequences(per_level=ROWS_PER_LEVEL):
    """Rows of uneven length, longer at each level, whose first token is their number."""
    rng = np.random.default_rng(0)
    rows = []
    for index, level in enumerate(LEVELS):
        for _ in range(per_level):
            ids = [len(rows), *rng.integers(90, size=2 * index + rng.integers(2, 5)).tolist()]
            rows.append({"input_ids": ids, "labels": [-100, *ids[1:]], "level": level})
    return Dataset.from_list(rows)


def collate(rows):
    return DataCollatorForSeq2Seq(TOKENIZER)(rows)


def loss_on(model, rows):
    """The mean loss per token of these rows of `sequences()`, as one batch."""
    return model(**collate(sequences().remove_columns("level").select(rows).to_list())).loss


def trainer(folder, syllabus, *, kind=CurriculumTrainer, seed=0, args=(), **options):
    """A trainer whose `seen` lists the row numbers of each micro-batch that the model trains on."""
    defaults = {
        "max_steps": 6,
        "per_device_train_batch_size": 2,
        "gradient_accumulation_steps": 2,
        "learning_rate": 0.01,
        "lr_scheduler_type": "constant",
        "save_strategy": "no",
    }
    options = {"train_dataset": sequences(), "task_of": "level", "data_collator": collate} | options
    if "model_init" not in options:
        options.setdefault("model", gpt())
    if "curriculum" not in options:
        options["curriculum"] = sy.Curriculum(options.pop("tasks", LEVELS), syllabus, seed)
    made = kind(
        args=TrainingArguments(str(folder), **QUIET | defaults | dict(args)),
        **options,
    )
    made.seen = []

    def note_rows(module, args, inputs):
        if torch.is_grad_enabled():
            made.seen.append(inputs["input_ids"][:, 0].tolist())

    made.model.register_forward_pre_hook(note_rows, with_kwargs=True)
    if not made.args.dataloader_persistent_workers:
        # Only training's workers matter here, and each evaluation would start its own.
        without_workers = replaced(made.args, dataloader_num_workers=0)
        made.get_eval_dataloader = without_workers(made.get_eval_dataloader)
    return made


def selecting(folder, selector, **options):
    """As `trainer`, with a selection."""
    selection = sy.Selection(len(LEVELS) * ROWS_PER_LEVEL, selector)
    return trainer(folder, None, **{"curriculum": selection, "task_of": None} | options)


def by_level(*levels, rows=None, streamed=()):
    """`sequences()` as named sources, of which those in `streamed` are streams."""
    rows = rows or sequences()
    starts = {level: ROWS_PER_LEVEL * LEVELS.index(level) for level in levels or LEVELS}
    parts = {level: rows.select(range(at, at + ROWS_PER_LEVEL)) for level, at in starts.items()}
    return parts | {level: parts[level].to_iterable_dataset() for level in streamed}


def mixing(folder, mixture, **options):
    """As `trainer`, with a mixture."""
    return trainer(folder, None, curriculum=None, task_of=None, train_dataset=mixture, **options)


def evaluating(every=2, **more):
    return {"eval_strategy": "steps", "eval_steps": every} | more


def saving(every):
    return {"save_strategy": "steps", "save_steps": every}


def levels_of(rows):
    return {row // ROWS_PER_LEVEL for row in rows}


def steps_of(seen, micro_batches=2):
    return [
        [row for batch in seen[at : at + micro_batches] for row in batch]
        for at in range(0, len(seen), micro_batches)
    ]


def weights(model):
    return torch.nn.utils.parameters_to_vector(model.parameters()).detach()


class Logs(TrainerCallback):
    """What a logger such as TensorBoard is given."""

    def __init__(self):
        self.lines = []

    def on_log(self, args, state, control, logs, **kwargs):
        self.lines.append(dict(logs))

    def values(self, key):
        return [line[key] for line in self.lines if key in line]


TOKENIZER = tokenizer()

# Every train() collects garbage, and walking the imported modules would take most of its time.
gc.freeze()
