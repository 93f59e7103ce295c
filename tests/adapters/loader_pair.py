"""What each of two ranks does for test_loader_ddp."""

import json
import math
import warnings

import torch
from torch.utils.data import DataLoader

import syllabi as sy
from adapters import mixing_helpers as mixing
from adapters.loader_helpers import (
    GATED,
    SCORING,
    TASK_OF,
    Augmented,
    new_loader,
    serve_pair,
    through_json,
    train,
)
from syllabi.adapters.dataloader import CurriculumLoader
from syllabi.adapters.recording import Recorder


def different_losses(rank, folder):
    loader = new_loader(record=Recorder(folder / "record", scoring=SCORING))
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
    seen = []
    for draw, rows in loader:
        model(rows.float()[:, None]).sum().backward()
        loader.observe(draw, loss=rows.sum(), loss_after=rank, cost=1 + rank)
        seen.append(rows.tolist())
    return {"rows": seen, "state": loader.curriculum.state_dict()}


def same_record_again(rank, folder):
    train(new_loader(record=Recorder(folder / "record")))


def gate_in_mid_epoch(rank, folder):
    loader = new_loader(GATED, steps=12)
    rounds = {
        2: {"easy": {"error": [0.3, 0.9][rank]}},  # passes on one rank, but not on average
        5: {"easy": {"error": [0.1, 0.7][rank]}},
        8: [{}, {"medium": {"error": 0.1}}][rank],  # one rank scores this task for both
    }
    tasks = []
    for draw, rows in loader:
        tasks += {TASK_OF[row] for row in rows}
        if draw.id in rounds:
            loader.report(rounds[draw.id])
    return tasks


def resume_from_rank_zero(rank, folder):
    whole, first, second = (new_loader(dataset=Augmented(), num_workers=1) for _ in range(3))
    start = train(first, stop_after=9)
    state = [through_json(first.state_dict())]
    torch.distributed.broadcast_object_list(state)
    second.load_state_dict(state[0])
    return {"resumed": start + train(second), "whole": train(whole)}


def picked_rows(rank, folder):
    selectors = sy.InfoBatch(), sy.SelectiveBackprop()
    return [select(selector, batch_size=4) for selector in selectors]


def select(selector, batch_size):
    selection, seen = sy.Selection(90, selector, steps=40, seed=0), []
    loader = CurriculumLoader(range(90), selection, batch_size=batch_size, score=lambda x: x % 7)
    for pick, rows in loader:
        loader.observe(pick, loss=rows % 7)
        seen.append(list(zip(rows.tolist(), pick.weights.tolist(), strict=True)))
    return json.loads(json.dumps(seen))


def mixed_once(rank, folder, batch_size=13):
    data = mixing.sources() | {"code": mixing.Flow(mixing.source("code"))}
    loader = {"batch_size": batch_size}
    first, second = (
        mixing.mixing(data, mixing.LISTENER, max_epochs=1, seed=0, loader=loader) for _ in "ab"
    )
    with warnings.catch_warnings(action="ignore"):
        start = mixing.run(first, 9)
        second.load_state_dict(through_json(first.state_dict()))
        return {
            "rows": start + mixing.run(second),
            "heard": mixing.heard_by_step(second.curriculum),
        }


def stream_split_by_rank(rank, folder):
    mixing.run(mixing.mixing({"web": mixing.Flow(mixing.source("web")[rank::2])}), 1)


def seed_plus_rank(rank, folder):
    train(new_loader(sy.Uniform(), seed=rank))


def no_seed_of_its_own(rank, folder):
    torch.manual_seed(7 + rank)
    loader = new_loader(sy.Uniform(), seed=None)
    return [rows.tolist() for _, rows in loader]


def no_seed_in_a_smaller_group(rank, folder):
    own_group = [torch.distributed.new_group([each]) for each in range(2)][rank]
    new_loader(seed=None, process_group=own_group)


def feedback_behind_the_loaders_back(rank, folder):
    loader = new_loader(GATED)
    for draw, _ in loader:
        loader.curriculum.report({"easy": {"error": float(rank)}})
        if draw.id == 3:
            loader.report({})


def observe_on_rank_one(rank, **metrics):
    loader = new_loader()
    for draw, _ in loader:
        loader.observe(draw, **(metrics if rank else {"loss": 1.0, "loss_after": 1.0}))


def nan_on_one_rank(rank, folder):
    loader = new_loader()
    for draw, _ in loader:
        bad = rank == 1 and draw.id % 10 == 3
        loader.observe(draw, loss=math.nan if bad else 2.0, loss_after=draw.id / 30)
    return loader.figures()


def grown_epochs(rank, folder):
    """Each step's rows and length, where most rows are mastered. `rank` is None in one process."""
    torch.manual_seed(0)
    own = DataLoader(torch.arange(400).repeat(64, 1).T, 8 if rank is None else 4, shuffle=True)
    loader, seen = CurriculumLoader(own, sy.AutoSelect(), epochs=4, grow="length"), []
    for _ in range(4):
        for pick, pieces in loader:
            loader.weighted_loss(pick, (pieces[:, 0] % 5 == 0).float())
            seen.append([pick.rows.tolist(), pieces.shape[1]])
    return seen


def metric_missing_on_one_rank(rank, folder):
    observe_on_rank_one(rank, loss=1.0)


def vector_on_one_rank(rank, folder):
    observe_on_rank_one(rank, loss=torch.ones(4), loss_after=1.0)


if __name__ == "__main__":
    serve_pair(
        different_losses,
        same_record_again,
        gate_in_mid_epoch,
        resume_from_rank_zero,
        picked_rows,
        grown_epochs,
        mixed_once,
        stream_split_by_rank,
        seed_plus_rank,
        no_seed_in_a_smaller_group,
        no_seed_of_its_own,
        feedback_behind_the_loaders_back,
        nan_on_one_rank,
        metric_missing_on_one_rank,
        vector_on_one_rank,
    )
