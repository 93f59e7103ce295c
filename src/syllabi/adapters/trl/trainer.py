"""A curriculum or a selection over the prompts of TRL's `GRPOTrainer`."""

import math
from collections.abc import Callable, Iterator
from typing import Any, SupportsFloat

import numpy as np
from trl.trainer.grpo_trainer import GRPOTrainer

from syllabi.adapters._shared.hosts import require_needs
from syllabi.adapters.huggingface.base import TrainerBase
from syllabi.adapters.recording import Recorder
from syllabi.adapters.trl.groups import METRICS, PromptGroups
from syllabi.core.chooser import Chooser
from syllabi.core.curriculum import Curriculum
from syllabi.core.errors import InputError, unknown
from syllabi.core.selection import Selection
from syllabi.data.feeds import Feed
from syllabi.data.mixing.sources import has_streams
from syllabi.data.rows import PerRow

_GIVE_SUCCESS = "Say what counts as success, with success=."
_USE_REWARDS = "Use a syllabus that learns from rewards, such as Learnability()."


class CurriculumGRPOTrainer(TrainerBase, GRPOTrainer):
    """A `GRPOTrainer` that chooses its prompts, and feeds each group's rewards back.

    `curriculum` is a `Selection`, which picks among the prompts, or a `Curriculum`, which draws a
    task for each prompt. Both learn from the spread of each group's total reward, on any scale.
    `task_of` gives each prompt's task: a column's name, a function of the row, or a list.
    `eval_task_of` does so for `eval_dataset`; a name or function given as `task_of` serves both.
    `success`, for gates and logs, is the name of a reward function or a function of a completion's
    total reward. It must come to a number from 0 to 1. All other arguments are the host's.

    `train_dataset` may be a `Mixture` of datasets, in the place of `curriculum` and `task_of`. Its
    shares count prompts. `strict=False` lets a run resume after a change of data or options.
    """

    _UNIT = "rows"

    def __init__(
        self,
        *args: Any,
        curriculum: Curriculum | Selection | None = None,
        task_of: PerRow | None = None,
        eval_task_of: PerRow | None = None,
        success: str | Callable[[float], SupportsFloat] | None = None,
        record: Recorder | None = None,
        strict: bool = True,
        **kwargs: Any,
    ) -> None:
        if not (success is None or isinstance(success, str) or callable(success)):
            raise InputError(
                "success must be the name of a reward function, or a function like "
                f"lambda reward: reward >= 1; got {success!r:.60}."
            )
        if isinstance(curriculum, Chooser):  # before the host loads a model
            _refuse_unmet_needs(curriculum, has_success=success is not None)
        self._success = success
        super().__init__(
            *args,
            curriculum=curriculum,
            task_of=task_of,
            eval_task_of=eval_task_of,
            record=record,
            strict=strict,
            **kwargs,
        )
        if isinstance(success, str) and success not in self.reward_func_names:
            raise unknown("reward function", success, self.reward_func_names)
        _refuse_unmet_needs(self.curriculum, has_success=success is not None)
        mixture = self._mixture
        if mixture and (has_streams(mixture) or mixture.when_exhausted != "repeat"):
            raise InputError(
                "GRPO needs whole generations of prompts that it can find by number, so it takes "
                "no stream and no when_exhausted. Give it datasets, and cap them with max_epochs."
            )
        self._refuse_saves_within_a_generation()

    def _generate_and_score_completions(self, inputs: Any) -> Any:
        batch = super()._generate_and_score_completions(inputs)
        training = self.model is not None and self.model.training
        # Every policy loss of the host's is in proportion to the advantage, for a given sign.
        if training and (weights := self._groups.weights(self._step)) is not None:
            batch["advantages"] = batch["advantages"] * batch["advantages"].new_tensor(weights)
        return batch

    def _calculate_rewards(
        self, inputs: Any, prompts: Any, completions: Any, completion_ids_list: Any
    ) -> Any:
        gathered = super()._calculate_rewards(inputs, prompts, completions, completion_ids_list)
        by_function = gathered.cpu().double().numpy()  # every rank's completions, in order
        rewards = np.nansum(by_function * self.reward_weights.cpu().double().numpy(), axis=1)
        rewards[np.isnan(by_function).all(axis=1)] = np.nan
        successes = self._successes(by_function, rewards)
        lengths = [len(ids) for ids in completion_ids_list]
        training = self.model is not None and self.model.training
        if successes is not None:
            judged = successes[~np.isnan(successes)]
            mean = judged.mean().item() if judged.size else math.nan
            self._metrics["train" if training else "eval"]["success"].append(mean)
        if training:
            self._groups.score(self._step, rewards, successes, lengths)
        else:
            self._eval_costs[self._evaluating] += sum(lengths)
        return gathered

    def _successes(self, by_function: np.ndarray, rewards: np.ndarray) -> np.ndarray | None:
        """Each completion's success, and NaN where it was not scored."""
        if self._success is None:
            return None
        if isinstance(self._success, str):
            successes = by_function[:, self.reward_func_names.index(self._success)]
        else:
            judge = self._success
            successes = np.array(
                [float(judge(r)) if math.isfinite(r) else r for r in rewards.tolist()]
            )
        successes = np.where(np.isfinite(successes), successes, np.nan)
        if (outside := successes[(successes < 0) | (successes > 1)]).size:
            raise InputError(
                f"A completion's success must be from 0 to 1; got {outside[0]:g}. Give a function "
                "of the reward, like success=lambda reward: reward >= 1. Rules that go by the "
                "spread of rewards, as AutoSelect and Learnability do, need no success at all."
            )
        return successes

    @property
    def _generation_length(self) -> int:
        """How many micro-batches train on one generation."""
        args: Any = self.args
        return args.steps_per_generation * args.num_iterations

    def _refuse_saves_within_a_generation(self) -> None:
        args, steps = self.args, self.args.save_steps
        if args.save_strategy == "best":
            steps = args.eval_steps or 0
        elif args.save_strategy != "steps":
            return
        if steps < 1:
            steps = math.ceil(steps * max(args.max_steps, 0))
        if steps % (period := self._steps_per_period()):
            name = "eval_steps" if args.save_strategy == "best" else "save_steps"
            raise InputError(
                f"A checkpoint holds no completions, so a run resumes exactly only between "
                f"generations. Make {name} a multiple of {period}; it is {steps:g}."
            )

    def _steps_per_period(self) -> int:
        """After how many optimiser steps a step and a generation end together."""
        length = self._generation_length
        return length // math.gcd(length, self.args.gradient_accumulation_steps)

    def _certain_metrics(self) -> set[str]:
        return {"loss", "reward"} | ({"success"} if self._success else set())

    def _rows_per_step(self) -> float:
        args: Any = self.args
        prompts = args.generation_batch_size // args.num_generations
        return prompts * args.gradient_accumulation_steps / self._generation_length

    def _new_source(self, feed: Feed) -> PromptGroups:
        args: Any = self.args
        sizes = {
            "prompts": args.generation_batch_size // args.num_generations,
            "completions": args.num_generations,
            "repeats": self._generation_length,
        }
        self._groups = PromptGroups(self._ledger, feed, **sizes)
        return self._groups

    def _steps_per_epoch(self) -> int:
        periods = self._rows_per_epoch() / self._rows_per_step() / self._steps_per_period()
        # Under a cap on repeats, there are no prompts to fill up the last generation with.
        rounded = math.floor if self._groups.is_capped else math.ceil
        return max(1, rounded(round(periods, 9))) * self._steps_per_period()

    def _on_train_begin(self, saved: Any) -> None:
        super()._on_train_begin(saved)
        # The host's place in a generation. It restores this only if it skips data.
        self._step = self.state.global_step * self.args.gradient_accumulation_steps
        self._buffered_inputs = None
        self._groups.start_at(self._step)
        end = self.state.max_steps * self.args.gradient_accumulation_steps
        self._groups.check_plan(end)
        self.curriculum.expect(self._groups.generations_until(end))

    def _batches(self) -> Iterator[Any]:
        return self._groups.batches(self._step)

    def _on_optimiser_step(self) -> None:
        self._groups.stepped(self._step)


def _refuse_unmet_needs(chooser: Chooser, has_success: bool) -> None:
    if chooser.looks_first:
        raise InputError(
            f"{type(chooser.rule).__name__} scores candidates before it picks, and in GRPO a "
            "prompt has no score until its rollouts are paid for. Use AutoSelect(), which goes by "
            "earlier rollouts."
        )
    if chooser.tasks.unit != "rows":
        raise InputError("GRPO's shares count prompts, not tokens. Use unit='rows'.")
    offered = METRICS | ({"success"} if has_success else set())
    cure = _USE_REWARDS if chooser.lacks({*METRICS, "success"}) else _GIVE_SUCCESS
    require_needs(chooser, "GRPO", training=offered, validation=None, cure=cure)
