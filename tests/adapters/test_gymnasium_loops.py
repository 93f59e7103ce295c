"""The calls of a loop written by hand: levels, advantages and evaluation."""

import json

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

import syllabi as sy
from adapters.gymnasium_toys import LENGTHS, corridor, corridors, levels, play_vector
from adapters.listening import Listener, Weigher, heard, losses_heard, rounds
from syllabi.adapters.gymnasium import ApplyTask, CurriculumEnv, CurriculumVectorEnv
from syllabi.adapters.recording import Recorder
from syllabi.runlog.log import read_events
from syllabi.runlog.records import read_runs


def scoring_advantages(mode=AutoresetMode.SAME_STEP):
    curriculum = sy.Curriculum(LENGTHS, Listener(("abs_advantage", "reward")))
    return CurriculumVectorEnv(corridors(mode=mode), curriculum)


def roll_out(envs, steps, given):
    """Make advantages up, and note under each draw's id those of its own steps."""
    advantages = np.random.default_rng(len(given)).normal(size=(steps, 3))
    for row in advantages:
        _, rewards, ended, _, _ = envs.step(np.ones(3, int))
        for draw, reward, advantage in zip(envs.draws, rewards, row, strict=True):
            if reward:  # and so not a step that only resets
                given.setdefault(draw.id, []).append(advantage)
        if envs.metadata["autoreset_mode"] is AutoresetMode.DISABLED and ended.any():
            envs.reset(options={"reset_mask": ended})
    return advantages


@pytest.mark.parametrize("mode", AutoresetMode)
def test_an_episode_is_scored_by_its_own_advantages_across_rollouts(mode):
    envs, given = scoring_advantages(mode), {}
    envs.reset()
    for steps in (3, 1, 7, 2, 9, 3):
        envs.observe_advantages(roll_out(envs, steps, given))
    told = heard(envs.curriculum)
    assert len(told) > 15
    for feedback in told:
        assert feedback["abs_advantage"] == pytest.approx(np.abs(given[feedback["id"]]).mean())
        assert feedback["reward"] == len(given[feedback["id"]]) ** 2


def test_episodes_that_await_their_advantages_are_played_again_after_a_resume():
    stopped, resumed = scoring_advantages(), scoring_advantages()
    stopped.reset()
    roll_out(stopped, 9, {})
    resumed.load_state_dict(json.loads(json.dumps(stopped.state_dict())))
    resumed.reset()
    resumed.observe_advantages(roll_out(resumed, 30, {}))
    assert {each["id"] for each in heard(resumed.curriculum)} >= set(range(stopped.curriculum.step))


def test_advantages_of_the_wrong_shape_or_given_twice_are_refused():
    envs = scoring_advantages()
    envs.reset()
    advantages = roll_out(envs, 5, {})
    for wrong in (advantages.T, advantages.ravel()):
        with pytest.raises(sy.InputError, match=r"here shape \(5, 3\)"):
            envs.observe_advantages(wrong)
    envs.observe_advantages(advantages)
    with pytest.raises(sy.InputError, match="once a rollout"):
        envs.observe_advantages(advantages)


def test_a_loop_that_gives_no_advantages_is_stopped(monkeypatch):
    monkeypatch.setattr("syllabi.adapters.gymnasium.advantages._LONGEST_ROLLOUT", 10)
    with pytest.raises(sy.InputError, match="Call observe_advantages"):
        play_vector(scoring_advantages(), 20)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_selections_rows_are_played_as_seeds_and_fed_back(mode):
    selection = sy.Selection(12, Weigher())
    vector = gym.vector.SyncVectorEnv([levels] * 3, autoreset_mode=mode)
    assert set(play_vector(CurriculumVectorEnv(vector, selection), 80)) == set(range(12))
    assert losses_heard(selection).tolist() == [0, 1] * 6


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("count", [1, 3, 20])
def test_evaluation_scores_each_task_and_reports_it(mode, count):
    curriculum = sy.Curriculum(LENGTHS, Listener(validation=("success",)))
    envs, judges = CurriculumVectorEnv(corridors(), curriculum), corridors(count, mode)
    for _ in range(2):
        assert envs.evaluate(judges, lambda lengths: lengths % 2, episodes=2) == {
            task: {"reward": n * n, "cost": 2 * n, "success": n % 2}
            for n, task in enumerate(LENGTHS, start=1)
        }
    assert rounds(curriculum) == [[{"success": n % 2} for n in range(1, 5)]] * 2


def test_evaluation_plays_the_same_episodes_on_any_vector():
    def score(count, mode):
        poles = gym.make_vec("CartPole-v1", count, vectorization_mode=mode, wrappers=[ApplyTask])
        scores = envs.evaluate(poles, lambda seen: (seen[:, 2] > 0).astype(int), episodes=5)
        poles.close()
        return scores

    curriculum = sy.Curriculum(sy.Tasks.grid(high=[0.05, 0.2]), sy.Uniform())
    envs = CurriculumVectorEnv(corridors(), curriculum)
    assert score(1, "sync") == score(3, "sync") == score(2, "async")


def test_levels_are_evaluated_on_held_out_seeds_and_recorded(tmp_path):
    record = Recorder(tmp_path, scoring=sy.Scoring("success", "higher"))
    vector, judges = (gym.vector.SyncVectorEnv([levels] * 2) for _ in range(2))
    envs = CurriculumVectorEnv(vector, sy.Selection(12, sy.Shuffle()), record=record)
    play_vector(envs, 20)
    seen = set()
    scores = envs.evaluate(judges, lambda shown: seen.update(shown) or shown * 0, episodes=5)
    envs.close()
    assert seen == set(range(12, 17))
    assert (scores["success"], scores["cost"]) == (0.6, 11)
    (run,) = read_runs(tmp_path)
    assert np.nanmax(run.curves["multi"]) == 0.6


@pytest.mark.parametrize("mode", [AutoresetMode.SAME_STEP, AutoresetMode.NEXT_STEP])
def test_a_score_is_recorded_at_the_steps_taken_although_episodes_are_unfinished(mode, tmp_path):
    record = Recorder(tmp_path, scoring=sy.Scoring("success", "higher"))
    curriculum = sy.Curriculum(LENGTHS, sy.Uniform())
    envs = CurriculumVectorEnv(corridors(mode=mode), curriculum, record=record)
    envs.reset()
    taken = [0]
    for _ in range(12):
        rewards = envs.step(np.ones(3, int))[1]  # a step that only resets pays nothing
        taken.append(taken[-1] + np.count_nonzero(rewards))
        envs.report({task: {"success": 1} for task in LENGTHS})
    envs.close()
    events = read_events(next(tmp_path.rglob("log.jsonl")))
    assert [event["compute"] for event in events if event.get("target")] == taken[1:]


def test_mistakes_with_levels_and_evaluation_are_named():
    with pytest.raises(sy.InputError, match="success="):
        CurriculumEnv(corridor(success=None), sy.Selection(5, sy.AutoSelect()))
    envs = CurriculumVectorEnv(corridors(), sy.Curriculum(LENGTHS, sy.Uniform()))
    with pytest.raises(sy.InputError, match="another vector"):
        envs.evaluate(envs, np.ones_like)
    with pytest.raises(sy.InputError, match="nothing to evaluate"):
        envs.evaluate(corridors(), np.ones_like, tasks=[])
