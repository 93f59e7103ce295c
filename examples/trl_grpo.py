"""GRPO on reasoning-gym's sums, favouring the levels that the model gets right half the time.

pip install 'syllabi[trl,examples]'
python examples/trl_grpo.py
python examples/trl_grpo.py --resume
"""

import argparse
import re
from typing import Any

import reasoning_gym
from datasets import Dataset
from reasoning_gym.coaching.base_curriculum import DefaultCurriculumContext, RangeAttributeMode
from reasoning_gym.factory import create_curriculum
from trl import GRPOConfig

import syllabi as sy
from syllabi.adapters.recording import Recorder
from syllabi.adapters.trl import CurriculumGRPOTrainer

PROBLEM = "chain_sum"


def prompts(tasks: sy.Tasks, per_task: int) -> Dataset:
    """Questions at each task, which names one of reasoning-gym's levels for each attribute."""
    levels = create_curriculum(PROBLEM)
    only_that_level = DefaultCurriculumContext(RangeAttributeMode.UPPER_BOUND)
    rows = []
    for number, task in enumerate(tasks):
        for attribute, level in task.items():
            levels.set_attr_level(attribute, level)
        sizes = {"size": per_task, "seed": number * per_task}
        config = levels.generate_configuration(sizes, only_that_level)
        for entry in reasoning_gym.create_dataset(PROBLEM, **vars(config)):
            chat = [
                {"role": "system", "content": "Reply with the number only."},
                {"role": "user", "content": entry["question"]},
            ]
            rows.append({"prompt": chat, "answer": entry["answer"], "level": dict(task)})
    return Dataset.from_list(rows)


def correct(completions: list[Any], answer: list[str], **_: Any) -> list[float]:
    """1 if a reply's last number is the answer, and otherwise 0."""
    numbers = [re.findall(r"-?\d+", chat[-1]["content"]) for chat in completions]
    return [float(found[-1:] == [right]) for found, right in zip(numbers, answer, strict=True)]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--out", default="sums", help="for checkpoints and the record")
    parser.add_argument("--resume", action="store_true")
    options = parser.parse_args(arguments)

    args = GRPOConfig(
        options.out,
        max_steps=options.steps,
        learning_rate=1e-5,
        lr_scheduler_type="constant",
        num_generations=4,
        per_device_train_batch_size=8,
        max_completion_length=24,
        model_init_kwargs={"dtype": "float32"},
        bf16=False,
        logging_steps=1,
        save_steps=20,
        save_total_limit=1,
    )

    tasks = sy.Tasks.grid(num_terms=range(2), num_digits=range(2))
    curriculum = sy.Curriculum(tasks, sy.Learnability())
    trainer = CurriculumGRPOTrainer(
        options.model,
        reward_funcs=correct,
        args=args,
        train_dataset=prompts(tasks, per_task=200),
        curriculum=curriculum,
        task_of="level",
        success="correct",
        record=Recorder(options.out, every=10),
    )
    trainer.train(resume_from_checkpoint=options.resume)
    print(curriculum.explain())


if __name__ == "__main__":
    main()
