"""Syllabuses and an example loader shared by the Gymnasium, Trainer and GRPO tests."""

import importlib.util
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import syllabi as sy
from syllabi.syllabuses import catalogue

_REQUIRED_OPTIONS = {"competence": {"steps": 10}}


@dataclass(frozen=True)
class Listener(sy.Syllabus):
    """Keeps all its feedback, and shifts its weights with every value, so any slip shows."""

    training: tuple[str, ...] = ()
    validation: tuple[str, ...] = ()

    @property
    def needs(self):
        return sy.Needs(self.training, self.validation)

    def start(self, state):
        state.update(weights=np.ones(len(state.tasks)), heard=[], rounds=[])

    def distribution(self, state):
        return state["weights"]

    def observe(self, state, feedback):
        task = feedback.task_index
        state["heard"].append(
            {"id": feedback.id, "task": task, "prob": feedback.prob, "cost": feedback.cost}
            | dict(feedback.metrics)
        )
        state["weights"][task] = 1 + 3 * ((sum(feedback.metrics.values()) + feedback.id / 7) % 1)

    def report(self, state, scores):
        state["rounds"].append([dict(scores[index]) for index in sorted(scores)])


class Even(Listener):
    """Draws the same tasks whatever it hears."""

    def distribution(self, state):
        return [1] * len(state.tasks)


def heard(curriculum):
    return curriculum.state_dict()["state"]["heard"]


def rounds(curriculum):
    return curriculum.state_dict()["state"]["rounds"]


def from_catalogue(name, tasks, scoring):
    options = _REQUIRED_OPTIONS.get(name, {})
    if name == "fixed":
        options = {"weights": list(range(1, len(tasks) + 1))}
    return catalogue.build(name, options, tasks=tasks, scoring=scoring)


def example(name):
    path = Path(__file__).parents[2] / "examples" / f"{name}.py"
    spec = importlib.util.spec_from_file_location(name, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@dataclass(frozen=True)
class Weigher(sy.Selector):
    """Weighs a row by its number, keeps every loss, and passes over rows by them, so slips show."""

    spread: float = 1.0

    def rates(self, state):
        return 1 - np.nan_to_num(state["loss"] * 1_000 % 1) / 2

    def weights(self, state, rows, rates):
        return 1 + self.spread * (rows % 4 - 1)


def losses_heard(selection):
    """Each row's latest loss, or NaN."""
    return selection._state["loss"]


def suspects_found(printed):
    """How many suspects have a wrong label, and how many there are, in an example's last line."""
    return map(int, re.findall(r"\d+", printed.splitlines()[-1]))
