"""Fine-tunes MiniLM in Trainer on WordNet's definitions, in batches of like lengths."""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import torch
import transformers

from evidence.epochs import data
from evidence.epochs.train import ARMS, scores
from syllabi.adapters.huggingface import CurriculumTrainer

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
ROWS, BATCH, LONGEST = (1_536, 1_000, 2_000), 32, 64


def main(given: Any) -> None:
    torch.set_flush_denormal(True)
    torch.manual_seed(given.seed)
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(MODEL, num_labels=45)
    model.get_input_embeddings().requires_grad_(False)

    def rows_of(split: data.Split, count: int) -> list[dict[str, Any]]:
        texts, labels = split.only(slice(None, None, len(split.y) // count)).only(slice(count))
        tokens = tokenizer(list(texts), truncation=True, max_length=LONGEST).input_ids
        return [{"input_ids": x, "labels": y} for x, y in zip(tokens, labels.tolist(), strict=True)]

    train, *held_out = map(rows_of, data.definitions(), ROWS)
    arguments = transformers.TrainingArguments(
        str(given.out), per_device_train_batch_size=BATCH, num_train_epochs=given.epochs,
        learning_rate=given.rate, warmup_steps=0.05, train_sampling_strategy="group_by_length",
        seed=given.seed, bf16=True, use_cpu=True, save_strategy="no", logging_strategy="no",
        disable_tqdm=True, per_device_eval_batch_size=64,
    )  # fmt: skip
    selector, host = ARMS[given.arm][0], transformers.Trainer
    host, more = (CurriculumTrainer, {"curriculum": selector}) if selector else (host, {})
    trainer = host(model, arguments, train_dataset=train, processing_class=tokenizer, **more)
    began = time.thread_time()
    steps = trainer.train().global_step
    found = {"step": given.epochs, "compute": steps * BATCH, "seconds": time.thread_time() - began}
    for name, rows in zip(("val", "test"), held_out, strict=True):
        rows.sort(key=lambda row: len(row["input_ids"]))
        output = trainer.predict(rows)
        scored = scores(torch.tensor(output.predictions), torch.tensor(output.label_ids), False)
        found |= {f"{name}_{metric}": value for metric, value in scored.items()}
    (given.out / "metrics.jsonl").write_text(json.dumps(found) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("arm", choices=["shuffle", "auto-select", "info-batch"])
    for name, kind in {"rate": float, "epochs": int, "seed": int, "out": Path}.items():
        parser.add_argument(f"--{name}", type=kind, required=True)
    main(parser.parse_args())
