"""Trains a byte-level language model in one pass, under `Grow` or one of its rivals."""

import argparse
import json
import subprocess
import sysconfig
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from bytes_model import Transformer, read_rows  # of examples/grow

import syllabi as sy
from syllabi.data.growth.climb import Climb

DOCS = Path("/usr/share/doc")
TEXTS = {
    "code": lambda: Path(sysconfig.get_path("stdlib")).glob("*.py"),
    "python-docs": lambda: (DOCS / "python3.11/html/_sources").rglob("*.txt"),
    "linux-docs": lambda: (DOCS / "linux-doc-6.1/Documentation/admin-guide").rglob("*.rst.gz"),
    "bible": lambda: [bible()],
    "german": lambda: Path("/usr/share/games/fortunes/de").glob("*.u8"),
}
SHORT = 64  # bytes, for the arm that never grows
LEVELS_OFF = sy.Plateau("loss", "lower", patience=2, min_delta=0.02)
PAPERS = {
    "naive": sy.Naive(LEVELS_OFF),
    "look-back": sy.LookBack(LEVELS_OFF),
    "look-back-and-forward": sy.LookBackAndForward(LEVELS_OFF),
    "uniform": sy.Uniform(),
    "prediction-gain": sy.PredictionGain(),
}


def grow_of(arm: str, steps: int, length: int) -> sy.Grow | None:
    def truncate(batch: Any, size: int) -> Any:
        if torch.is_tensor(batch):
            return batch[:, : size + 1]
        return {name: part[:, :size] for name, part in batch.items()}

    def fold(batch: Any, size: int) -> Any:
        return folding.at(SHORT, batch)

    if arm in PAPERS:
        return sy.Grow("length", steps, syllabus=PAPERS[arm], seed=torch.initial_seed())
    folding, climb = sy.Grow("length", sizes=[SHORT, length]), Climb(round(0.3 * steps))
    return {
        "full": None,
        "grow": sy.Grow("length", steps),
        "composer": sy.Grow(truncate, steps, sizes=range(8, length + 1, 8), syllabus=climb),
        "fixed": sy.Grow("length", steps, sizes=[1 / 16, 1 / 8, 1], syllabus=climb),
        "short": sy.Grow(fold, steps, sizes=[1, 2]),
    }[arm]


def bible() -> Path:
    path = Path(tempfile.mkdtemp()) / "bible.txt"
    path.write_bytes(subprocess.check_output(["bible", "-l100", "Gen1:1-Rev22:21"]))
    return path


@torch.no_grad()
def inform(grow: sy.Grow, model: Callable, batch: Any, loss: Any, val: torch.Tensor) -> None:
    """Give one of the paper's syllabuses what it needs, after a step on `batch`."""
    if grow.curriculum.needs.training:
        grow.observe(loss=loss, loss_after=model(batch).mean())
    if grow.curriculum.needs.validation and grow.step % 20 == 0:
        sizes = grow.curriculum.to_evaluate()
        grow.curriculum.report({x: {"loss": model(grow.at(x, val[:4])).mean()} for x in sizes})


def in_a_loop(rows: Any, val: Any, steps: int, grow: Any, given: Any) -> tuple[Callable, float]:
    model = Transformer(given.length, given.model == "learned", given.width, given.layers)
    if given.start:
        model.load_state_dict(torch.load(given.start))
    optimiser = torch.optim.AdamW(model.parameters(), given.rate, (0.9, 0.95), fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / (0.05 * steps), (1 - step / steps) / 0.95)
    )
    began = time.thread_time()
    for batch in rows.split(given.rows):
        cut = grow(batch) if grow else batch
        (loss := model(cut).mean()).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
        if given.arm in PAPERS and grow.is_growing:
            inform(grow, model, cut, loss, val)
    seconds = time.thread_time() - began
    if given.save:
        torch.save(model.state_dict(), given.save)
    return model, seconds


def in_a_trainer(rows: Any, _: Any, steps: int, grow: Any, given: Any) -> tuple[Callable, float]:
    from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

    from syllabi.adapters.huggingface import CurriculumTrainer

    def losses(batch: torch.Tensor) -> torch.Tensor:
        logits = model.eval()(input_ids=batch.long()).logits[:, :-1].transpose(1, 2)
        return torch.nn.functional.cross_entropy(logits, batch[:, 1:].long(), reduction="none")

    config = GPT2Config(
        vocab_size=256, n_positions=given.length, n_embd=given.width, n_layer=given.layers,
        n_head=given.width // 32, activation_function="gelu", resid_pdrop=0.0, embd_pdrop=0.0,
        attn_pdrop=0.0, bos_token_id=0, eos_token_id=0,
    )  # fmt: skip
    model, data = GPT2LMHeadModel(config), [{"input_ids": x, "labels": x} for x in rows.long()]
    arguments = TrainingArguments(
        str(given.out), per_device_train_batch_size=given.rows, max_steps=steps, seed=given.seed,
        learning_rate=given.rate, adam_beta2=0.95, warmup_steps=steps // 20, weight_decay=0.01,
        save_strategy="no", logging_strategy="no", disable_tqdm=True, use_cpu=True,
    )  # fmt: skip
    host, more = (CurriculumTrainer, {"grow": grow}) if grow else (Trainer, {})
    trainer = host(model, arguments, train_dataset=data, **more)
    began = time.thread_time()
    trainer.train()
    return losses, time.thread_time() - began


@torch.no_grad()
def score(losses: Callable, rows: torch.Tensor, window: int) -> float:
    """The mean loss. A window shorter than the rows slides by half of itself."""
    found, done = [], 0
    for start in [*range(0, rows.shape[1] - window, window // 2), rows.shape[1] - window]:
        found.append(losses(rows[:, start : start + window])[:, done - start :])
        done = start + window - 1
    return torch.cat(found, 1).mean().item()


def main(given: Any) -> None:
    torch.set_flush_denormal(True)
    torch.manual_seed(given.seed)
    shifts = given.model != "gpt2"  # and so needs one byte more than it reads
    train, *held_out = read_rows(sorted(TEXTS[given.text]()), given.length + shifts)
    steps = given.thousands * 1_000 // (given.rows * given.length)
    train = train[torch.randperm(len(train))[: steps * given.rows]]
    assert len(train) == steps * given.rows, "the text is too short for one pass"
    grow = grow_of(given.arm, steps, given.length)
    run = in_a_loop if shifts else in_a_trainer
    losses, seconds = run(train, held_out[0], steps, grow, given)
    window = (SHORT if given.arm == "short" else given.length) + shifts
    val, test = (score(losses, rows, window) for rows in held_out)
    kept = grow.figures()["grow/mean_size"] if given.arm == "composer" else 1
    found = {"step": steps, "tokens": round(kept * steps * given.rows * given.length)}
    found |= {"seconds": seconds, "val_loss": val, "test_loss": test}
    (given.out / "metrics.jsonl").write_text(json.dumps(found) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", choices=TEXTS)
    parser.add_argument("model", choices=["rotary", "learned", "gpt2"])
    parser.add_argument("arm")
    for name, default in {"length": 512, "rows": 1, "width": 64, "layers": 2}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    for name, kind in {"rate": float, "thousands": int, "seed": int, "out": Path}.items():
        parser.add_argument(f"--{name}", type=kind, required=True)
    parser.add_argument("--start", type=Path, help="weights to carry on from")
    parser.add_argument("--save", type=Path, help="where to keep the weights")
    main(parser.parse_args())
