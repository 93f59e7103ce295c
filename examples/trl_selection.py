"""GRPO on sums, passing over the prompts that the model always gets right, or never does.

pip install 'syllabi[trl]'
python examples/trl_selection.py
"""

import argparse
import random
import re
from typing import Any

from datasets import Dataset
from trl import GRPOConfig

import syllabi as sy
from syllabi.adapters.trl import CurriculumGRPOTrainer


def sums(count: int) -> Dataset:
    """Sums of two numbers, each of one to three digits."""
    rng, rows = random.Random(0), []
    for _ in range(count):
        a, b = (rng.randrange(10 ** rng.randint(1, 3)) for _ in range(2))
        chat = [{"role": "user", "content": f"Reply with the number only. What is {a} + {b}?"}]
        rows.append({"prompt": chat, "answer": str(a + b)})
    return Dataset.from_list(rows)


def correct(completions: list[Any], answer: list[str], **_: Any) -> list[float]:
    """1 if a reply's last number is the answer, and otherwise 0."""
    numbers = [re.findall(r"\d+", chat[-1]["content"]) for chat in completions]
    return [float(found[-1:] == [right]) for found, right in zip(numbers, answer, strict=True)]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--out", default="chosen-sums", help="for checkpoints")
    options = parser.parse_args(arguments)

    dataset = sums(40)
    args = GRPOConfig(
        options.out,
        max_steps=options.steps,
        learning_rate=1e-5,
        max_completion_length=24,
        per_device_train_batch_size=16,
        model_init_kwargs={"dtype": "float32"},
        bf16=False,
    )

    selection = sy.Selection(len(dataset), sy.AutoSelect())
    trainer = CurriculumGRPOTrainer(
        options.model,
        reward_funcs=correct,
        args=args,
        train_dataset=dataset,
        curriculum=selection,
    )
    trainer.train()
    print(selection.explain())


if __name__ == "__main__":
    main()
