import pytest

import syllabi as sy
from adapters.loader_helpers import new_loader, run_pair
from adapters.loader_pair import grown_epochs, mixed_once, select
from adapters.mixing_helpers import every_row, visits
from syllabi.runlog.records import read_runs


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("pair")


@pytest.fixture(scope="module")
def results(folder):
    ranks = run_pair("adapters.loader_pair", folder)
    return {name: [rank[name] for rank in ranks] for name in ranks[0]}


def test_two_ranks_with_different_losses_act_as_one_process_with_twice_the_batch(results):
    first, second = results["different_losses"]
    alone = new_loader(batch_size=8)
    for (draw, rows), left, right in zip(alone, first["rows"], second["rows"], strict=True):
        assert rows.tolist() == left + right
        alone.observe(draw, loss=rows.sum().item() / 2, loss_after=0.5, cost=3)
    assert first["state"] == second["state"] == alone.curriculum.state_dict()


def test_the_run_is_recorded_once_with_both_ranks_costs(results, folder):
    (run,) = read_runs(folder / "record")
    assert run.draws.sum() == 30
    assert run.ending.compute == pytest.approx(30 * 3 * (1 + 1 / 3))
    log = next((folder / "record").rglob("log.jsonl")).read_text()
    assert log.count('"start"') == 1


def test_both_ranks_pass_a_gate_together_in_mid_epoch(results):
    assert results["gate_in_mid_epoch"] == [["easy"] * 6 + ["medium"] * 3 + ["hard"] * 3] * 2


def test_both_ranks_skip_feedback_that_is_not_finite_on_one(results):
    first, second = results["nan_on_one_rank"]
    assert first == second and first["curriculum/skipped"] == 3


def test_two_ranks_share_a_selection_s_picks_as_one_process_would_make_them(results):
    selectors = sy.InfoBatch(), sy.SelectiveBackprop()
    for selector, first, second in zip(selectors, *results["picked_rows"], strict=True):
        assert [a + b for a, b in zip(first, second, strict=True)] == select(selector, 8)


def test_two_ranks_grow_and_shorten_their_epochs_as_one_process_does(results):
    pairs = list(zip(*results["grown_epochs"], strict=True))
    assert [[a[0] + b[0], a[1]] for a, b in pairs] == grown_epochs(None, None)
    assert all(a[1] == b[1] for a, b in pairs) and len(pairs) == 50 + 3 * 25
    assert (pairs[0][0][1], pairs[-1][0][1]) == (16, 64)


def test_a_chooser_with_no_seed_takes_that_of_rank_zero(results):
    together = [left + right for left, right in zip(*results["no_seed_of_its_own"], strict=True)]
    assert together == [rows.tolist() for _, rows in new_loader(sy.Uniform(), seed=7, batch_size=8)]


def test_rank_zeros_state_resumes_both_ranks(results):
    first, second = results["resume_from_rank_zero"]
    assert first["resumed"] == first["whole"] and second["resumed"] == second["whole"]
    noise = [rank["whole"][0][2][0][1:] for rank in (first, second)]
    assert noise[0] != noise[1]


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        ("same_record_again", "already holds another run"),
        ("seed_plus_rank", "seed was 0 and is now 1"),
        ("no_seed_in_a_smaller_group", "Give the curriculum, selection or mixture a seed"),
        ("feedback_behind_the_loaders_back", "drifted"),
        ("metric_missing_on_one_rank", "needs 'loss_after'"),
        ("vector_on_one_rank", "On rank 1: Feedback got loss="),
    ],
)
def test_a_fault_on_one_rank_is_raised_on_both(results, scenario, message):
    assert all(message in error for error in results[scenario])


def test_two_ranks_share_a_mixture_s_rows_exactly_and_hear_of_them_all(results):
    first, second = results["mixed_once"]
    assert visits(first["rows"] + second["rows"]) == every_row()  # 573 rows, or 22 steps and 1 row
    assert all(first["rows"] + second["rows"]) and len(first["rows"]) == len(second["rows"]) == 23
    alone = mixed_once(0, None, batch_size=26)
    steps = [left + right for left, right in zip(first["rows"], second["rows"], strict=True)]
    assert steps[:21] == alone["rows"][:21]
    assert first["heard"] == second["heard"] and first["heard"][:21] == alone["heard"][:21]


def test_a_stream_that_differs_between_ranks_is_refused(results):
    assert all(
        "do not split a stream by rank" in error for error in results["stream_split_by_rank"]
    )
