"""Level replay and learnability: their published formulas, and their use by many environments."""

import copy

import numpy as np
import pytest

import syllabi as sy

both = pytest.mark.parametrize("rule", [sy.LevelReplay, sy.LearnableLevels])


def tell(selection, pick, values):
    selection.observe(pick, **{selection.needs.training[0]: values})


def scored(selector, values):
    selection = sy.Selection(len(values), selector)
    pick = selection.sample(len(values))
    tell(selection, pick, np.array(values)[pick.rows])
    return selection


def shares(selection, draws=3_000):
    """How often each level is the next, from one state and many generators."""
    state, counts = selection._state, np.zeros(selection.size)
    for calls in range(draws):
        twin = copy.copy(state)
        twin.update(last=state["last"].copy(), out=state["out"].copy())
        twin.calls = calls
        twin.begin_call()
        counts[selection.selector.choose(twin, 1, None, None)] += 1
    return counts / draws


@pytest.mark.parametrize(
    ("temperature", "expected"),
    [(0.1, [0.060015, 0.909107, 0.030878]), (1, [0.223636, 0.500909, 0.275455])],
)
def test_level_replay_follows_rank_and_age(temperature, expected):
    rule = sy.LevelReplay(temperature=temperature, staleness=0.1, replay=None)
    selection = scored(rule, [0.1, 0.9, 0.5])
    state = selection._state
    state.update(drawn=10, last=10 - np.array([6, 1, 3])[state["level"]])
    error = np.sqrt(np.multiply(expected, np.subtract(1, expected)) / 3_000)
    assert (np.abs(shares(selection) - expected) < 3 * error).all()


def test_learnability_follows_the_variance_of_success():
    found = shares(scored(sy.LearnableLevels(alpha=1, replay=1), [0, 0.5, 0.9]))
    assert found[0] == 0 and found[1] == pytest.approx(0.735294, abs=0.025)


@pytest.mark.parametrize("usual", [0, 1])
def test_one_episode_is_enough_to_keep_a_level_that_goes_against_the_rest(usual):
    selection = sy.Selection(1_000, sy.LearnableLevels(replay=0, buffer=1))
    for _ in range(30):
        pick = selection.sample(1)
        tell(selection, pick, usual)
    pick = selection.sample(1)
    tell(selection, pick, 1 - usual)

    assert f"the best is level {pick.rows[0]}," in selection.explain()


@both
def test_parallel_environments_get_different_levels(rule):
    selection = scored(rule(replay=1), np.linspace(0.1, 0.5, 50))
    assert len({selection.sample(1).rows.item() for _ in range(32)}) == 32


def test_a_replay_that_is_never_scored_does_not_lose_its_level():
    selection = scored(sy.LevelReplay(replay=1, buffer=1), np.linspace(0, 1, 100))
    for _ in range(21):
        selection.sample(100)
    assert "2 of 2,200 draws were replays" in selection.explain()


@both
def test_the_buffer_keeps_the_best_and_does_not_grow_with_the_levels(rule):
    selection = sy.Selection(1_000_000, rule(buffer=20))
    useful = []
    for _ in range(100):
        pick = selection.sample(20)
        useful.append(pick.rows % 10 == 0)
        tell(selection, pick, 0.5 * useful[-1])
    assert np.mean(useful[50:]) == pytest.approx(0.5 + 0.5 * 0.1, abs=0.05)
    assert max(np.size(value) for value in selection._state.values()) == 20


def test_the_papers_schedule_replays_more_as_more_levels_are_seen():
    selection, seen = sy.Selection(200, sy.LevelReplay(replay=None)), set()
    for _ in range(200):
        pick = selection.sample(1)
        seen.add(pick.rows.item())
        tell(selection, pick, 1.0)
    assert len(seen) == pytest.approx(200 * (1 - np.exp(-1)), abs=12)


@pytest.mark.parametrize(
    ("rule", "metrics", "message"),
    [
        (sy.LevelReplay, {"success": 1}, "needs 'abs_advantage' for each row.*got 'success'"),
        (sy.LevelReplay, {"abs_advantage": -0.2}, "absolute value of each step's"),
        (sy.LearnableLevels, {"loss": 0.5}, "needs 'success' for each row"),
        (sy.LearnableLevels, {"success": 7}, "from 0 to 1"),
    ],
)
def test_the_wrong_feedback_is_refused_and_changes_nothing(rule, metrics, message):
    selection = sy.Selection(10, rule())
    pick = selection.sample(1)
    before = selection.state_dict()
    with pytest.raises(sy.InputError, match=message):
        selection.observe(pick, **metrics)
    assert selection.state_dict() == before


@pytest.mark.parametrize("size", [60, 4_000])
def test_a_level_with_a_fixed_partial_credit_is_not_replayed_for_ever(size):
    selection, rng, fixed = sy.Selection(size, sy.LearnableLevels()), np.random.default_rng(0), []
    for _ in range(300):
        pick = selection.sample(8)
        fixed.append(pick.rows % 2 == 0)
        selection.observe(pick, success=np.where(fixed[-1], 0.5, rng.integers(2, size=8)))
    assert np.mean(fixed[150:]) < 0.5  # new levels, half of the draws, give 0.25
