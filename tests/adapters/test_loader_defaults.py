"""With default settings, a loop of one's own is right, or is refused with the cure."""

import itertools
import random
from collections import Counter
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy
from torch.utils.data import Subset, TensorDataset

import syllabi as sy
from adapters.loader_helpers import new_loader, through_json
from syllabi.adapters.dataloader import CurriculumLoader
from syllabi.adapters.splits import by_label

LABELS = torch.arange(600) % 4
POINTS = 3 * torch.eye(4)[LABELS] + torch.randn(600, 4, generator=torch.Generator().manual_seed(0))
CLASSES = TensorDataset(POINTS, LABELS)


def by_class(syllabus, labels=LABELS, order=None, **options):
    split = by_label(CLASSES, labels, order=order)
    curriculum = sy.Curriculum(split.tasks, syllabus)
    return CurriculumLoader(CLASSES, curriculum, task_of=split.task_of, batch_size=32, **options)


def selecting(selector=None, plan=None, data=CLASSES, **options):
    selection = sy.Selection(len(data), selector or sy.Shuffle(), plan)
    return CurriculumLoader(data, selection, **{"batch_size": 50} | options)


def accuracy_with_batch_norm(loader):
    layers = (
        torch.nn.Linear(4, 16),
        torch.nn.BatchNorm1d(16),
        torch.nn.ReLU(),
        torch.nn.Linear(16, 4),
    )
    model = torch.nn.Sequential(*layers)
    optimiser = torch.optim.Adam(model.parameters(), 0.02)
    for draw, (x, y) in loader:
        loss = loader.weighted_loss(draw, cross_entropy(model(x), y, reduction="none"))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return (model.eval()(POINTS).argmax(1) == LABELS).float().mean()


@pytest.mark.parametrize("syllabus", [sy.Uniform(), sy.Auto("loss", "lower")], ids=repr)
def test_classes_are_mixed_so_that_batch_norm_learns(syllabus):
    assert accuracy_with_batch_norm(by_class(syllabus, steps=80)) > 0.9
    assert accuracy_with_batch_norm(by_class(syllabus, steps=80, mixed=False)) < 0.7


@pytest.mark.parametrize("syllabus", [sy.Uniform(), sy.Competence(steps=20)], ids=repr)
def test_classes_are_mixed_when_they_run_from_easy_to_hard(syllabus):
    ladder = {"order": [2, 0, 3, 1], "steps": 80}
    assert accuracy_with_batch_norm(by_class(syllabus, **ladder)) > 0.9
    assert accuracy_with_batch_norm(by_class(syllabus, **ladder, mixed=False)) < 0.7


def test_a_ladder_whose_rungs_hold_every_class_has_one_rung_a_batch():
    rungs = torch.arange(600) // 200
    draw, (points, _) = next(iter(by_class(sy.Uniform(), rungs, order=[0, 1, 2])))
    assert torch.isin(points, POINTS[rungs == draw.task]).all()


def test_a_signal_of_a_whole_step_gets_one_task_a_step_but_not_one_class_unasked():
    rule, sources = sy.Exp3S("gradient-prediction-gain"), torch.arange(600) // 200
    draw, (points, _) = next(iter(by_class(rule, sources)))
    assert torch.isin(points, POINTS[sources == draw.task]).all()
    with pytest.raises(sy.InputError, match=r"whole step.*mixed=False.*batch norm"):
        by_class(rule)
    draw, (_, labels) = next(iter(by_class(rule, mixed=False)))
    assert set(labels.tolist()) == {draw.task}


def test_a_loop_written_for_one_task_a_step_is_told_what_to_change():
    loader = by_class(sy.Auto("loss", "lower"))
    draw, _ = next(iter(loader))
    with pytest.warns(UserWarning, match="not the task of its rows.*mixed=False"):
        assert draw.task in loader.curriculum.tasks
    with pytest.raises(sy.InputError, match=r'reduction="none".*mixed=False'):
        loader.observe(draw, loss=1.0)


@pytest.mark.parametrize(("each", "lengths"), [(20, [20] * 4), (30, [30, 30, 20]), (None, [80])])
def test_a_loop_of_epochs_takes_the_planned_steps_and_no_more(each, lengths):
    loader = selecting(plan=80, steps=each)
    assert [sum(1 for _ in loader) for _ in lengths] == lengths
    with pytest.raises(sy.InputError, match=r"All 80 planned steps.*steps= of one epoch"):
        next(iter(loader))


def test_a_run_resumed_at_its_end_has_nothing_left_to_do():
    first, second = selecting(plan=10), selecting(plan=10)
    list(first)
    second.load_state_dict(first.state_dict())
    assert list(second) == []


@pytest.mark.parametrize("plan", [None, -1])
def test_with_no_steps_a_pass_is_an_epoch(plan):
    loader = selecting(plan=plan)
    for _ in range(3):
        assert sorted(row for pick, _ in loader for row in pick.rows) == list(range(600))
    assert len(loader) == 12


def test_a_rule_that_follows_a_plan_takes_the_loaders_or_is_refused():
    assert selecting(sy.InfoBatch(), steps=40).curriculum.steps == 40
    with pytest.raises(sy.InputError, match=r"InfoBatch follows a plan.*steps=N"):
        next(iter(selecting(sy.InfoBatch())))


def test_a_batch_larger_than_the_data_is_refused_when_the_loader_is_built():
    with pytest.raises(sy.InputError, match=r"601 rows is larger than the data.*batch size"):
        selecting(batch_size=601)


@pytest.mark.parametrize(
    "loader", [lambda: selecting(sy.AutoSelect(), 500), lambda: new_loader(steps=500)]
)
def test_feedback_that_never_comes_is_an_early_error(loader):
    steps = itertools.count()
    with pytest.raises(sy.InputError, match=r"no feedback in 50 steps.*observe\("):
        for _ in loader():
            next(steps)
    assert next(steps) == 50


class Augmented(torch.utils.data.Dataset):
    """Noise from a generator of its own and from a global one, beside the label."""

    def __init__(self, order):
        self.order, self.own = list(order), np.random.default_rng()

    def __len__(self):
        return len(self.order)

    def __getitem__(self, row):
        return self.own.random(), random.random(), self.order[row] % 7


class Noisy(torch.utils.data.Dataset):
    def __getitem__(self, row):
        return POINTS[row] + torch.rand(4)


@pytest.mark.parametrize(
    "ordered",
    [
        lambda order: Subset(TensorDataset(POINTS), order),
        lambda order: [{"text": f"row {row}"} for row in order],
        Augmented,
        lambda order: [[POINTS[row], row] for row in order],
        lambda order: [SimpleNamespace(text=f"row {row}") for row in order],
        lambda order: Subset(Noisy(), order),
    ],
)
@pytest.mark.parametrize("other", [range(599, -1, -1), [*range(1, 600), 0]])
def test_a_state_is_refused_over_other_rows_and_taken_over_the_same(ordered, other):
    first = selecting(data=ordered(range(600)), collate_fn=list)
    next(iter(first))
    saved, second = through_json(first.state_dict()), selecting(data=ordered(other))
    with pytest.raises(sy.InputError, match=r"different data: the rows are others.*strict=False"):
        second.load_state_dict(saved)
    assert second.curriculum.step == 0
    assert selecting(data=ordered(range(600)), collate_fn=list).load_state_dict(saved) == []


def test_a_changed_transform_resumes_when_that_is_asked_for():
    first, second = selecting(), selecting(data=TensorDataset(POINTS * 2, LABELS))
    next(iter(first))
    with pytest.warns(UserWarning, match=r"going by row\[0\]"):
        second.load_state_dict(first.state_dict(), strict=False)
    assert [pick for pick, _ in second] == [pick for pick, _ in first]


class Grouping(sy.Selector):
    """Tells what labels it has."""

    def rates(self, state):
        return 1.0

    def explain(self, state):
        return str(None if state.labels is None else state.labels.tolist())


@pytest.mark.parametrize(
    ("row", "found"),
    [
        (lambda at: (POINTS[at], at % 4), True),
        (lambda at: (POINTS[at], at, torch.tensor([at % 4.0])), True),
        (lambda at: (POINTS[at], 1.0, at % 4), True),
        (lambda at: {"input_ids": LABELS[:3], "label": at % 4}, True),
        (lambda at: {"input_ids": LABELS[:3], "labels": LABELS[:3]}, False),
        (lambda at: (POINTS[at], POINTS[at, 0]), False),
    ],
)
def test_a_selector_is_given_the_labels_that_the_batches_have(row, found):
    first, second = (selecting(Grouping(), data=list(map(row, range(100)))) for _ in range(2))
    for pick, _ in first:
        first.observe(pick, loss=np.ones(50))
    second.load_state_dict(through_json(first.state_dict()))
    expected = [1, 2, 3, 4] * 25 if found else None
    assert second.curriculum.explain().startswith(str(expected))


def test_a_curriculum_is_given_the_sizes_of_its_tasks():
    curriculum = sy.Curriculum(sy.Tasks.named(["big", "small"]), sy.Balanced(), budget=800)
    task_of = ["big"] * 990 + ["small"] * 10
    loader = CurriculumLoader(range(1_000), curriculum, task_of=task_of, batch_size=8, steps=100)
    assert max(Counter(row for _, rows in loader for row in rows.tolist()).values()) == 4
    assert curriculum.epochs.tolist() == (curriculum.used / [990, 10]).tolist()


def test_a_rare_class_is_spread_over_the_loaders_steps():
    split = by_label(range(2_030), [0] * 1_000 + [1] * 1_000 + [2] * 30)
    curriculum = sy.Curriculum(split.tasks, sy.Balanced())
    loader = CurriculumLoader(
        split.dataset, curriculum, task_of=split.task_of, batch_size=32, steps=240
    )
    rare = np.reshape([(rows >= 2_000).sum() for _, rows in loader], (4, 60)).sum(1)
    assert rare.min() > 20 and rare.sum() <= 120


def test_a_run_of_one_task_a_step_stays_so_after_a_change():
    first, second = by_class(sy.Uniform(), mixed=False), by_class(sy.Fixed([1, 2, 3, 4]))
    next(iter(first))
    with pytest.warns(UserWarning, match="Carrying on"):
        second.load_state_dict(first.state_dict(), strict=False)
    draw, (_, labels) = next(iter(second))
    assert set(labels.tolist()) == {draw.task}


def padded(rows, sort=True):
    if sort:
        rows.sort(key=lambda row: -len(row[0]))
    texts, labels = zip(*rows, strict=True)
    return torch.nn.utils.rnn.pad_sequence(texts, True), torch.tensor(labels)


@pytest.mark.parametrize("workers", [0, 1])
def test_a_collator_that_sorts_the_rows_is_refused_if_their_losses_matter(workers):
    data = [(torch.ones(1 + row % 9), row % 4) for row in range(200)]
    with pytest.raises(sy.InputError, match="changes the order of the rows"):
        list(selecting(sy.AutoSelect(), data=data, collate_fn=padded, num_workers=workers))
    assert len(list(selecting(data=data, collate_fn=padded))) == 4
    in_order = partial(padded, sort=False)
    assert len(list(selecting(sy.AutoSelect(), data=data, collate_fn=in_order))) == 4


def test_weights_come_on_the_device_of_the_losses_and_nothing_is_copied_before_backward():
    loader = selecting(sy.InfoBatch(), 100)
    for pick, _ in loader:
        if pick.weights.max() > 1:
            break
        loader.observe(pick, loss=pick.rows % 2)
    losses = torch.ones(50, device="meta", requires_grad=True)  # which cannot be copied
    loader.weighted_loss(pick, losses).backward()
    assert losses.grad.device.type == "meta"
