"""The Trainer and GRPO in two gloo processes."""

import numpy as np
import pytest
import torch

from adapters import huggingface_toys as toys
from adapters.huggingface_toys import levels_of, steps_of
from adapters.listening import Weigher, losses_heard
from adapters.loader_helpers import run_pair
from syllabi.runlog.records import read_runs


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("pair")


@pytest.fixture(scope="module")
def results(folder):
    ranks = run_pair("adapters.huggingface_pair", folder)
    return {name: [rank[name] for rank in ranks] for name in ranks[0]}


def test_both_ranks_are_told_the_loss_of_the_whole_global_batch(results):
    first, second = results["one_step"]
    rows = [row for batch in first["rows"] + second["rows"] for row in batch]
    assert len(set(rows)) == 8 and len(levels_of(rows)) == 1
    assert first["state"] == second["state"]
    (feedback,) = first["state"]["state"]["heard"]
    model = toys.gpt(dropout=0)
    assert feedback["loss"] == pytest.approx(toys.loss_on(model, rows).item(), rel=1e-5)
    torch.nn.utils.vector_to_parameters(torch.tensor(first["weights"]), model.parameters())
    assert feedback["loss_after"] == pytest.approx(toys.loss_on(model, rows).item(), rel=1e-5)


def test_a_mixture_s_rows_are_each_trained_on_once_by_one_rank(results):
    rows = [row for whole, _ in results["mixture"] for batch in whole["rows"] for row in batch]
    assert sorted(rows) == list(range(30))


def test_both_ranks_pass_a_gate_together_in_mid_epoch(results, folder):
    for rank in results["gate"]:
        assert [levels_of(rows) for rows in steps_of(rank["rows"])] == [{0}, {1}, {2}]
    (run,) = read_runs(folder / "gate")
    assert run.draws.sum(axis=0).tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("scenario", "steps_saved"), [("resume", 3), ("mixture", 2), ("grpo_resume", 2)]
)
def test_both_ranks_resume_to_the_same_rows_state_and_weights(results, scenario, steps_saved):
    (first, _), (second, _) = results[scenario]
    assert first["state"] == second["state"]
    for whole, resumed in results[scenario]:
        assert resumed["rows"] == whole["rows"][2 * steps_saved :] != []
        assert resumed["state"] == whole["state"]
        assert resumed["weights"] == whole["weights"]


def test_a_loss_that_is_not_finite_on_one_rank_is_skipped_on_both(results):
    first, second = results["nan_on_one_rank"]
    assert first == second
    assert [feedback["id"] for feedback in first["state"]["heard"]] == [1, 2]


def test_extra_passes_leave_the_gradients_of_fsdp2_as_they_would_have_been(results):
    if results["sharded"][0] is None:
        pytest.skip("this Trainer cannot train a sharded model on the CPU")
    for plain, measured in results["sharded"]:
        assert measured["norms"] == plain["norms"] and measured["weights"] == plain["weights"]
        feedback = measured["state"]["state"]["heard"]
        assert [each["grad_norm"] for each in feedback] == pytest.approx(plain["norms"])
        assert feedback[-1]["weight_norm_after"] == pytest.approx(np.linalg.norm(plain["weights"]))


def test_a_selection_over_two_ranks_trains_and_hears_as_one_process_would(results, tmp_path):
    args = {"max_steps": 3, "optim": "sgd", "per_device_train_batch_size": 4}
    alone = toys.selecting(tmp_path, Weigher(), model=toys.gpt(dropout=0), args=args)
    alone.train()
    first, second = results["selection"]
    assert first["state"] == second["state"] and first["rho"]["state"] == second["rho"]["state"]
    assert first["rho"]["state"]["rows_scored"] == 32
    assert first["weights"] == pytest.approx(toys.weights(alone.model).tolist(), abs=1e-6)
    assert first["losses"] == pytest.approx(losses_heard(alone.curriculum), abs=1e-5, nan_ok=True)


def test_a_group_that_spans_the_ranks_is_one_draw_with_all_its_rewards(results):
    (first, _), (second, _) = results["grpo_resume"]
    halves = [np.reshape(rank["scored"], (6, 2, 3)) for rank in (first, second)]
    feedback = first["state"]["state"]["heard"]
    for group, told in zip(np.concatenate(halves, axis=1), feedback, strict=True):
        rows, rewards, tokens = group.T
        assert len(set(rows)) == 1 and told["task"] == rows[0] // 10
        assert (told["reward"], told["cost"]) == (rewards.mean(), tokens.sum())
    assert (halves[0][..., 1] != halves[1][..., 1]).any()


def test_ranks_share_a_pick_of_prompts_its_weights_and_its_feedback(results):
    first, second = ranks = results["grpo_selection"]
    assert first["state"] == second["state"]
    scored = np.concatenate([np.reshape(rank["scored"], (3, 6, 3)) for rank in ranks], axis=1)
    rows, rewards, _ = np.moveaxis(scored.reshape(9, 4, 3), -1, 0)
    assert (rows == rows[:, :1]).all()
    assert [first["loss"][int(row)] for row in rows[:, 0]] == (1 - rewards.mean(1)).tolist()
    weighted = rows % 3 * (rewards - rewards.mean(1, keepdims=True))
    used = [zip(np.ravel(rank["rows"]), rank["advantages"], strict=True) for rank in ranks]
    assert sorted([*used[0], *used[1]]) == sorted(zip(rows.flat, weighted.flat, strict=True))
    assert weighted.any()


@pytest.mark.parametrize("scenario", ["seed_plus_rank", "grpo_seed_plus_rank"])
def test_ranks_with_different_seeds_are_both_stopped(results, scenario):
    assert all("seed was 0 and is now 1" in error for error in results[scenario])


def test_both_ranks_grow_alike_and_resume_exactly(results):
    (whole, resumed), other = results["grown"]
    assert [whole, resumed] == other and whole == resumed
    assert whole[1]["step"] == 10 and whole[1]["shares"][1] < 0.8 * whole[1]["shares"][2]
