"""A tiny GRPO run in which each prompt is its own row number."""

from dataclasses import dataclass

from datasets import Dataset
from trl import GRPOConfig

import syllabi as sy
from adapters.huggingface_toys import LEVELS, QUIET, ROWS_PER_LEVEL, gpt, tokenizer
from syllabi.adapters.trl import CurriculumGRPOTrainer

DIGITS = "0123456789"
GROUP = 4
SIGNALS = ("reward", "success", "abs_advantage", "reward_variance")


def prompts(per_level=ROWS_PER_LEVEL):
    return Dataset.from_list(
        [
            {"prompt": f"{index * ROWS_PER_LEVEL + row:02}", "level": level}
            for index, level in enumerate(LEVELS)
            for row in range(per_level)
        ]
    )


def starts_even(completions, **columns):
    return [float(text.startswith(tuple("02468"))) for text in completions]


def grpo(folder, syllabus, *, reward=starts_even, seed=0, args=(), **options):
    """A trainer that lists what it `scored` in training, and the prompts `seen` by the loss."""
    defaults = {
        "max_steps": 4,
        "num_generations": GROUP,
        "per_device_train_batch_size": 4,
        "gradient_accumulation_steps": 2,
        "per_device_eval_batch_size": 4,
        "max_completion_length": 3,
        "learning_rate": 0.01,
        "lr_scheduler_type": "constant",
        "save_strategy": "no",
        "bf16": False,
    }

    def judge(prompts, completions, completion_ids, **columns):
        rewards = reward(prompts=prompts, completions=completions, **columns)
        if made.model.training:
            lengths = map(len, completion_ids)
            made.scored += zip(map(int, prompts), rewards, lengths, strict=True)
        return rewards

    if "curriculum" not in options:
        options = {
            "curriculum": sy.Curriculum(LEVELS, syllabus, seed),
            "task_of": "level",
        } | options
    made = Watched(
        gpt(DIGITS),
        reward_funcs=[judge, *options.pop("more_rewards", [])],
        args=GRPOConfig(str(folder), **QUIET | defaults | dict(args)),
        processing_class=tokenizer(DIGITS),
        **{"train_dataset": prompts(), "success": "judge"} | options,
    )
    made.scored, made.seen, made.advantages = [], [], []
    return made


def selecting(folder, selector, *, size=None, seed=0, **options):
    size = size or len(options.get("train_dataset", prompts()))
    return grpo(folder, None, curriculum=sy.Selection(size, selector, seed=seed), **options)


@dataclass(frozen=True)
class Weighing(sy.Selector):
    """Weighs a row by its number, and keeps each row's latest failure rate."""

    def rates(self, state):
        return 1.0

    def weights(self, state, rows, rates):
        return rows % 3


class Watched(CurriculumGRPOTrainer):
    def compute_loss(self, model, inputs, *args, **kwargs):
        if self.model.training:
            self.seen.append([10 * tens + units for tens, units in inputs["prompt_ids"].tolist()])
            self.advantages += inputs["advantages"].tolist()
        return super().compute_loss(model, inputs, *args, **kwargs)


def groups_of(scored):
    """(row, rewards, tokens) for each group. Fails if a group holds more than one prompt."""
    groups = []
    for at in range(0, len(scored), GROUP):
        rows, rewards, lengths = zip(*scored[at : at + GROUP], strict=True)
        assert rows == rows[:1] * GROUP
        groups.append((rows[0], list(rewards), sum(lengths)))
    return groups
