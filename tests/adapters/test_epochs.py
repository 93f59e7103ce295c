"""Later epochs get shorter, and the schedule, evaluation and saving stay where they belong."""

import json
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint, TQDMProgressBar
from torch.optim import lr_scheduler
from torch.utils.data import (
    BatchSampler,
    DataLoader,
    RandomSampler,
    SubsetRandomSampler,
    TensorDataset,
    WeightedRandomSampler,
)
from transformers import ProgressCallback
from transformers.trainer_pt_utils import LengthGroupedSampler

import syllabi as sy
from adapters import huggingface_toys as toys
from adapters.lightning_helpers import ROWS, Tagger, new_trainer
from syllabi.adapters.dataloader import CurriculumLoader
from syllabi.adapters.lightning import CurriculumCallback, LightningLoader


@dataclass(frozen=True)
class Fading(sy.Selector):
    """Needs half of the second epoch, and 0.3 of each one after that."""

    def rates(self, state):
        return 1.0

    def needed(self, state):
        return 0.5 if state.step / state.steps < 0.3 else 0.3


SCHEDULERS = {
    "one cycle": lambda o, n: lr_scheduler.OneCycleLR(o, 1.0, total_steps=n),
    "cosine": lambda o, n: lr_scheduler.CosineAnnealingLR(o, n),
    "in sequence": lambda o, n: lr_scheduler.SequentialLR(
        o, [lr_scheduler.LinearLR(o, total_iters=7), lr_scheduler.CosineAnnealingLR(o, n - 7)], [7]
    ),
    "chained": lambda o, n: lr_scheduler.ChainedScheduler(
        [lr_scheduler.LinearLR(o, total_iters=7), lr_scheduler.ExponentialLR(o, 0.9)]
    ),
}


class Loop:
    """Four epochs of ten batches, as a user would write them."""

    def __init__(self, selector, kind="one cycle", accumulated=1, given=True):
        self.optimiser = torch.optim.SGD([torch.zeros(1)], 1.0)
        self.scheduler = SCHEDULERS[kind](self.optimiser, 4 * (10 // accumulated))
        torch.manual_seed(0)
        scheduler, own = self.scheduler if given else None, DataLoader(ROWS, 9, shuffle=True)
        self.loader = CurriculumLoader(own, selector, epochs=4, scheduler=scheduler)
        self.accumulated, self.trained = accumulated, []

    def epoch(self, until=None):
        for index, (pick, (rows,)) in enumerate(self.loader):
            self.loader.weighted_loss(pick, rows.float())
            self.trained.append((rows.tolist(), self.rate))
            if (index + 1) % self.accumulated == 0:
                self.optimiser.step()
                self.scheduler.step()
            if len(self.trained) == until:
                return None
        assert index + 1 == len(self.loader) or until == 0
        return index + 1, self.rate

    @property
    def rate(self):
        return self.optimiser.param_groups[0]["lr"]


@pytest.mark.parametrize("kind", SCHEDULERS)
@pytest.mark.parametrize("accumulated", [1, 2])
def test_each_epoch_ends_with_the_schedule_where_it_would_have_been(kind, accumulated, capsys):
    whole, short = (Loop(rule, kind, accumulated) for rule in (sy.Shuffle(), Fading()))
    wanted, found = ([loop.epoch() for _ in range(4)] for loop in (whole, short))
    assert [n for n, _ in wanted] == [10] * 4 and [n for n, _ in found] == [10, 5, 3, 3]
    assert [rate for _, rate in found] == [rate for _, rate in wanted]
    if accumulated == 1:
        assert [x[1] for x in short.trained[10:15]] == [x[1] for x in whole.trained[10:20:2]]
    assert capsys.readouterr().err.count("21 steps in place of 40, which is 48% fewer") == 1


def test_the_last_word_says_where_the_suspects_are(capsys):
    labels = torch.arange(1_000) % 10
    rows = DataLoader(TensorDataset(torch.arange(1_000), labels), 50, shuffle=True)
    loader = CurriculumLoader(rows, sy.AutoSelect(), epochs=6)
    for epoch in range(6):
        for pick, (row, _) in loader:
            learnt = torch.where(row < 100, 6.0, 0.05) + 0.01 * (row % 7)
            loader.weighted_loss(pick, learnt if epoch else torch.full_like(learnt, 2.3))
    assert "curriculum.suspect_table() lists them" in capsys.readouterr().err
    assert sorted(loader.curriculum.suspect_table()["row"]) == list(range(100))


@pytest.mark.parametrize("stop", [4, 10, 12, 15])
def test_a_loop_resumes_exactly(stop):
    whole, first, second = (Loop(Fading()) for _ in range(3))
    for _ in range(4):
        whole.epoch()
    while len(first.trained) < stop:
        first.epoch(until=stop)
    second.loader.load_state_dict(json.loads(json.dumps(first.loader.state_dict())))
    second.optimiser.load_state_dict(first.optimiser.state_dict())
    second.scheduler.load_state_dict(first.scheduler.state_dict())
    while len(second.trained) < 21 - stop:
        second.epoch(until=0)
    assert first.trained + second.trained == whole.trained


def test_an_epoch_too_many_and_a_schedule_that_would_not_finish_are_refused():
    loop = Loop(Fading())
    with pytest.raises(sy.InputError, match="All 4 epochs have been trained"):
        for _ in range(5):
            loop.epoch()
    with pytest.raises(sy.InputError, match="Give the loader your scheduler="):
        Loop(Fading(), given=False).epoch()
    for scheduler in object(), lr_scheduler.ReduceLROnPlateau(loop.optimiser):
        with pytest.raises(sy.InputError, match=r"cannot be moved on.*Leave scheduler= out"):
            CurriculumLoader(DataLoader(ROWS, 9), Fading(), epochs=4, scheduler=scheduler)


@pytest.mark.parametrize("given", [False, True])
def test_a_scheduler_that_is_stepped_once_an_epoch_is_left_alone(given):
    optimiser = torch.optim.SGD([torch.zeros(1)], 1.0)
    scheduler = lr_scheduler.StepLR(optimiser, 1)
    options = {"epochs": 4, "scheduler": scheduler if given else None}
    loader = CurriculumLoader(DataLoader(ROWS, 9), Fading(), **options)
    for _ in range(4):
        for pick, (rows,) in loader:
            loader.observe(pick, loss=rows)
            optimiser.step()
        scheduler.step()
    assert scheduler.last_epoch == 4


def test_a_data_loader_s_own_settings_are_kept():
    own = DataLoader(range(90), 8, True, collate_fn=tuple, num_workers=1, drop_last=True)
    batches = [batch for _, batch in CurriculumLoader(own, sy.Shuffle())]
    assert len(batches) == 11 and {(type(each), len(each)) for each in batches} == {(tuple, 8)}


@pytest.mark.parametrize(
    "options",
    [
        {"sampler": WeightedRandomSampler([1.0] * 90, 90)},
        {"sampler": SubsetRandomSampler(range(45))},
        {"sampler": RandomSampler(ROWS, replacement=True)},
        {"sampler": RandomSampler(ROWS, num_samples=45)},
        {"batch_sampler": BatchSampler(RandomSampler(ROWS), 4, False)},
        {"batch_size": None},
    ],
)
def test_a_sampler_that_cannot_be_honoured_is_refused(options):
    with pytest.raises(sy.InputError, match=r"shuffle=True|with a batch_size"):
        CurriculumLoader(DataLoader(ROWS, **options), sy.AutoSelect(), epochs=2)


@pytest.mark.parametrize("by_sampler", [False, True])
def test_batches_have_like_lengths_every_row_has_its_turn_and_a_run_resumes(by_sampler):
    lengths = np.random.default_rng(0).integers(1, 100, 1_000)
    rows = [[row] * length for row, length in enumerate(lengths)]

    def new():
        sampler = LengthGroupedSampler(10, lengths=lengths.tolist()) if by_sampler else None
        own = DataLoader(rows, 10, sampler=sampler, collate_fn=list)
        selection = sy.Selection(1_000, sy.Shuffle(), seed=0)
        return CurriculumLoader(own, selection, group_by_length=not by_sampler)

    picks, first, second = [pick.rows for pick, _ in new()], new(), new()
    assert sorted(np.concatenate(picks)) == list(range(1_000))
    longest = [lengths[pick].max() for pick in picks]
    assert 10 * sum(longest) < 1.03 * lengths.sum() and abs(np.diff(longest)).mean() > 20
    next(x for x in first if x[0].id == 16)
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    np.testing.assert_array_equal([pick.rows for pick, _ in second], picks[17:])


def by_epochs(folder, selector, count=4, **args):
    args |= {"max_steps": -1, "num_train_epochs": count, "lr_scheduler_type": "linear"}
    args |= {"logging_steps": 1, "eval_strategy": "epoch", "per_device_train_batch_size": 1}
    args |= {"gradient_accumulation_steps": 3}
    options = {"curriculum": selector, "task_of": None, "eval_dataset": toys.sequences(1)}
    options["model"] = toys.gpt(dropout=0.0)  # a resumed host skips an evaluation, and its draws
    return toys.trainer(folder, None, args=args, **options)


def history(trainer, key):
    lines = [line for line in trainer.state.log_history if key in line]
    return [(line["step"], line["epoch"], line[key]) for line in lines]


@pytest.mark.parametrize(("count", "ends"), [(4, [10, 15, 18, 21]), (2.5, [10, 13, 15])])
def test_the_trainer_evaluates_saves_and_ends_its_schedule_at_each_epoch(tmp_path, count, ends):
    trainer, totals = by_epochs(tmp_path, Fading(), count, save_strategy="epoch"), set()
    trainer.add_callback(bar := ProgressCallback())
    bar.on_epoch_end = lambda *_, **__: totals.add((bar.training_bar.n, bar.training_bar.total))
    trainer.train()
    evaluated = history(trainer, "eval_loss")
    assert [step for step, _, _ in evaluated] == ends and max(totals) == (ends[-1], ends[-1])
    assert [epoch for _, epoch, _ in evaluated] == pytest.approx([*range(1, len(ends)), count])
    assert {path.name for path in tmp_path.iterdir()} == {f"checkpoint-{end}" for end in ends}
    assert trainer.lr_scheduler.last_epoch == 10 * count


@pytest.mark.parametrize("stop", [8, 10, 13, 15, 19, 21])
def test_the_trainer_resumes_exactly(tmp_path, stop):
    whole, resumed = (by_epochs(tmp_path, Fading(), **toys.saving(1)) for _ in range(2))
    whole.train()
    resumed.train(str(tmp_path / f"checkpoint-{stop}"))
    assert resumed.seen == whole.seen[3 * stop :] and not resumed.args.ignore_data_skip
    assert history(resumed, "learning_rate") == history(whole, "learning_rate")
    assert torch.equal(toys.weights(resumed.model), toys.weights(whole.model))
    later = [[x for x in history(t, "eval_loss") if x[0] > stop] for t in (whole, resumed)]
    assert later[0] == later[1]


def test_the_trainer_groups_a_selection_by_length(tmp_path):
    trainer = by_epochs(tmp_path, sy.Shuffle(), 1, train_sampling_strategy="group_by_length")
    trainer.train()
    lengths = np.array([len(row) for row in toys.sequences()["input_ids"]])
    steps = np.sort([sorted(lengths[rows]) for rows in toys.steps_of(trainer.seen, 3)], axis=0)
    assert steps.ravel().tolist() == sorted(lengths)


class Scheduled(Tagger):
    def __init__(self):
        super().__init__(lambda x, y: torch.nn.functional.cross_entropy(x[:, 0], y[:, 0]))
        self.validated = []

    def validation_step(self, batch, index):
        if not self.trainer.sanity_checking:
            self.validated.append((self.global_step, self.lr_schedulers().last_epoch))

    def configure_optimizers(self):
        optimiser, steps = super().configure_optimizers(), self.trainer.estimated_stepping_batches
        scheduler = lr_scheduler.OneCycleLR(optimiser, 0.1, total_steps=steps)
        return [optimiser], [{"scheduler": scheduler, "interval": "step"}]


def fit(callbacks=(), resume=None, **options):
    module, loader = Scheduled(), LightningLoader(DataLoader(ROWS, 3, shuffle=True), Fading())
    options |= {"max_epochs": 4, "accumulate_grad_batches": 3}
    trainer = new_trainer([CurriculumCallback(), *callbacks], **options)
    trainer.fit(module, loader, DataLoader(ROWS, 90), ckpt_path=resume)
    return module


def test_lightning_validates_at_each_epoch_s_end_and_its_bar_is_right():
    class Bar(TQDMProgressBar):
        def on_train_epoch_end(self, *args):
            bars.append((self.train_progress_bar.n, self.train_progress_bar.total))

    bars = []
    module = fit([Bar()], enable_progress_bar=True)
    assert module.validated == [(10, 10), (15, 20), (18, 30), (21, 40)]
    assert bars == [(30, 30), (15, 15), (9, 9), (9, 9)]
    assert [step for step, _ in fit(val_check_interval=0.5).validated][:4] == [5, 10, 12, 14]


@pytest.mark.parametrize(
    "every", [{"every_n_train_steps": 1}, {"every_n_epochs": 1}, {"save_on_train_epoch_end": True}]
)
def test_lightning_resumes_exactly(tmp_path, every):
    whole = fit([ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, **every)])
    for stop in (10, 13, 15, 19):
        if (path := tmp_path / f"step={stop}.ckpt").exists() or stop in (10, 15):
            resumed = fit(resume=path)
            assert resumed.seen == whole.seen[3 * stop :]
            assert torch.equal(toys.weights(resumed), toys.weights(whole))
            assert [x for x in resumed.validated if x[0] > stop] == [
                x for x in whole.validated if x[0] > stop
            ]
