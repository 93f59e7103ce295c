import json
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

import syllabi as sy
from adapters.gymnasium_toys import LENGTHS, Corridor, corridor, corridors, play, play_vector
from adapters.listening import Listener, example, from_catalogue, heard
from syllabi.adapters.gymnasium import ApplyTask, CurriculumEnv, CurriculumVectorEnv
from syllabi.adapters.recording import Recorder
from syllabi.runlog.records import read_runs
from syllabi.syllabuses.catalogue import SYLLABUSES


def listening(seed=0):
    return sy.Curriculum(LENGTHS, Listener(("reward", "success")), seed)


def is_even(length):
    return length % 2 == 0


def assert_credited(curriculum, lengths):
    told = [(f["task"] + 1, f["reward"], f["cost"], f["success"]) for f in heard(curriculum)]
    assert told == [(n, n * n, n, is_even(n)) for n in lengths]
    assert set(lengths) == {1, 2, 3, 4}


def test_each_episode_plays_its_own_draw_and_feeds_it_back():
    env = CurriculumEnv(corridor(), listening())
    lengths = play(env, 40, is_even)
    assert_credited(env.curriculum, lengths)
    assert (env.draw.id, env.draw.task["length"]) == (39, lengths[-1])


@pytest.mark.parametrize("mode", AutoresetMode)
def test_episodes_that_end_out_of_order_are_credited_to_their_own_draws(mode):
    envs = CurriculumVectorEnv(corridors(mode=mode), listening())
    assert_credited(envs.curriculum, play_vector(envs, 60, is_even))
    ids = [feedback["id"] for feedback in heard(envs.curriculum)]
    assert ids != sorted(ids)
    in_flight = [each["choice"]["id"] for each in envs.state_dict()["in_flight"]]
    assert sorted(ids + in_flight) == list(range(envs.curriculum.step))


@pytest.mark.parametrize(("reward", "won"), [(np.nan, 1), (np.inf, 1), (1, np.nan), (1, None)])
def test_an_episode_with_no_usable_score_is_skipped(reward, won):
    class Faulty(Corridor):
        def step(self, action):
            result = super().step(action)
            return (1, reward, True, False, {"won": won}) if env.draw.id == 2 else result

    env = CurriculumEnv(ApplyTask(Faulty(), options=dict, success="won"), listening())
    with pytest.warns(UserWarning, match="skipped"):
        play(env, 5)
    assert [feedback["id"] for feedback in heard(env.curriculum)] == [0, 1, 3, 4]
    assert env.figures()["curriculum/skipped"] == 1


def test_draws_names_the_episode_that_a_step_ended():
    envs = CurriculumVectorEnv(corridors(), listening())
    envs.reset()
    for _ in range(30):
        lengths, *_ = envs.step(np.ones(3, int))
        assert [draw.task["length"] for draw in envs.draws] == lengths.tolist()


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_workers_follow_a_promotion_from_their_next_episode(context):
    curriculum = sy.Curriculum(LENGTHS, sy.Naive(until=sy.AtLeast("success", 1)))
    envs = gym.vector.AsyncVectorEnv([corridor] * 2, context=context)
    envs = CurriculumVectorEnv(envs, curriculum)
    assert play_vector(envs, 4) == [1] * 4
    envs.report({LENGTHS[0]: {"success": 1}})
    shown = [envs.step(np.ones(2, int))[0].tolist() for _ in range(3)]
    envs.close()
    assert shown == [[1, 1], [2, 2], [2, 2]]


def test_a_tuple_task_is_not_spread_over_the_environments():
    def make():
        return ApplyTask(Corridor(), options=lambda task: {"length": sum(task)})

    curriculum = sy.Curriculum(sy.Tasks.ordered([(1, 1), (1, 3)]), sy.TargetOnly())
    envs = CurriculumVectorEnv(gym.vector.SyncVectorEnv([make] * 2), curriculum)
    assert play_vector(envs, 9) == [4] * 4


def test_rewards_are_read_inside_normalisers_and_time_limits():
    def make():
        return gym.wrappers.TimeLimit(corridor(success=None), max_episode_steps=2)

    curriculum = sy.Curriculum(LENGTHS, Listener(("reward",)))
    normalised = gym.wrappers.vector.NormalizeReward(gym.vector.SyncVectorEnv([make] * 2))
    play_vector(CurriculumVectorEnv(normalised, curriculum), 40)
    assert {(f["task"] + 1, f["reward"]) for f in heard(curriculum)} == {
        (1, 1),
        (2, 4),
        (3, 6),
        (4, 8),
    }


def test_an_episode_cut_short_gives_no_feedback_and_an_unplayed_draw_is_kept():
    env = CurriculumEnv(corridor(), sy.Curriculum(sy.Tasks.grid(length=[3]), Listener(("reward",))))
    env.reset()
    env.reset()
    assert env.draw.id == 0
    env.step(1)
    play(env, 1)
    assert [(feedback["id"], feedback["cost"]) for feedback in heard(env.curriculum)] == [(1, 3)]


def test_the_users_reset_options_are_kept_unless_they_clash():
    env = CurriculumEnv(corridor(), sy.Curriculum(LENGTHS, sy.TargetOnly()))
    env.reset(options={"fog": True})
    assert env.unwrapped.options == {"fog": True, "length": 4}
    with pytest.raises(sy.InputError, match="task sets 'length'"):
        env.reset(options={"length": 1})


def test_when_every_episode_fails_the_stage_holds_and_says_why():
    gate = sy.Running(sy.AtLeast("success", 0.5), window=5)
    envs = CurriculumVectorEnv(corridors(), sy.Curriculum(LENGTHS, sy.Naive(until=gate)))
    assert set(play_vector(envs, 50, lambda length: False)) == {1}
    assert "success at least 0.5 (last score 0)" in envs.curriculum.explain()
    assert 4 in play_vector(envs, 50)
    assert envs.figures()["curriculum/rung"] == 2


def test_a_task_that_paid_nothing_is_drawn_again_and_regains_weight():
    env = CurriculumEnv(corridor(), sy.Curriculum(LENGTHS, sy.Learnability()))
    coin = np.random.default_rng(0)
    assert play(env, 2_000, lambda length: length != 4 and coin.random() < 0.5).count(4) >= 45
    assert env.curriculum.probs()[-1] < 0.03
    play(env, 400, lambda length: coin.random() < 0.5)
    assert env.curriculum.probs()[-1] > 0.15


def test_a_resumed_run_plays_the_episodes_of_one_never_stopped(tmp_path):
    whole = CurriculumEnv(corridor(), listening())
    expected = play(whole, 100, is_even)
    stopped = CurriculumEnv(corridor(), listening(), record=Recorder(tmp_path, every=10))
    lengths = play(stopped, 50, is_even)
    stopped.reset()
    saved = json.dumps(stopped.state_dict())
    play(stopped, 25)  # lost with the process

    resumed = CurriculumEnv(corridor(), listening(), record=Recorder(tmp_path, every=10))
    resumed.load_state_dict(json.loads(saved))
    assert lengths + play(resumed, 50, is_even) == expected
    assert resumed.curriculum.state_dict() == whole.curriculum.state_dict()
    resumed.close()
    (run,) = read_runs(tmp_path)
    assert run.draws.sum(axis=0).tolist() == np.bincount(expected)[1:].tolist()
    assert (run.ending.step, run.ending.compute) == (100, sum(expected))


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("count", [2, 3, 5])
def test_a_vector_resumes_its_unfinished_draws_with_any_number_of_environments(mode, count):
    stopped = CurriculumVectorEnv(corridors(3, mode), listening())
    lengths = play_vector(stopped, 11, is_even)
    resumed = CurriculumVectorEnv(corridors(count, mode), listening())
    resumed.load_state_dict(json.loads(json.dumps(stopped.state_dict())))
    assert_credited(resumed.curriculum, lengths + play_vector(resumed, 30, is_even))
    answered = {feedback["id"] for feedback in heard(resumed.curriculum)}
    assert answered >= set(range(stopped.curriculum.step))


def test_a_state_of_other_tasks_or_a_damaged_one_is_refused_and_changes_nothing():
    env = CurriculumEnv(corridor(), listening())
    play(env, 3)
    other = CurriculumEnv(corridor(), sy.Curriculum(sy.Tasks.grid(length=[1, 5]), sy.Uniform()))
    with pytest.raises(sy.InputError, match="length gained 5"):
        other.load_state_dict(env.state_dict())
    fresh = CurriculumEnv(corridor(), listening())
    with pytest.raises(sy.InputError, match="damaged"):
        fresh.load_state_dict(env.state_dict() | {"in_flight": [[0]]})
    assert fresh.curriculum.step == 0


@pytest.mark.parametrize("name", SYLLABUSES)
def test_every_syllabus_runs_or_is_refused_at_once(name):
    scoring = sy.Scoring("success", "higher", gate=0.5)
    curriculum = sy.Curriculum(LENGTHS, from_catalogue(name, LENGTHS, scoring))
    if not set(curriculum.needs.training) <= {"reward", "success"}:
        with pytest.raises(sy.InputError, match="such as Learnability"):
            CurriculumVectorEnv(corridors(), curriculum)
        return
    envs, judge = CurriculumVectorEnv(corridors(), curriculum), corridor()

    def score(task):
        judge.set_task(task)
        play(judge, 1)
        return judge.outcome()

    for _ in range(4):
        play_vector(envs, 10)
        envs.report({task: score(task) for task in curriculum.to_evaluate()})
    assert 4 in play_vector(envs, 100)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: ApplyTask(Corridor(), options={"length": 1}), "hands a task"),
        (lambda: ApplyTask(corridors(), options=dict), "wrap each"),
        (lambda: corridor(success=0.5), "success must be a key"),
        (lambda: corridor().reset(), "has no task"),
        (lambda: CurriculumEnv(Corridor(), listening()), "wrapped in ApplyTask"),
        (lambda: CurriculumEnv(corridor(), sy.Uniform()), "Give a Curriculum"),
        (lambda: CurriculumEnv(corridor(success=None), listening()), "success="),
        (lambda: CurriculumEnv(corridor(), listening()).step(0), "needs a reset"),
        (lambda: CurriculumVectorEnv(gym.make_vec("CartPole-v1"), listening()), "sync or async"),
        (lambda: CurriculumVectorEnv(gym.vector.SyncVectorEnv([Corridor]), listening()), "each"),
        (lambda: play(CurriculumEnv(corridor("solved"), listening()), 1), "no 'solved'.*'won'"),
        (lambda: play(CurriculumEnv(corridor(lambda *_: 7), listening()), 1), "from 0 to 1"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(sy.InputError, match=message):
        mistake()


def test_the_example_solves_the_lake_only_with_a_curriculum(tmp_path, monkeypatch, capsys):
    for syllabus, solved in [("look-back", True), ("auto", True), ("none", False)]:
        monkeypatch.setattr(sys, "argv", ["", "--syllabus", syllabus, "--record", str(tmp_path)])
        example("gymnasium_env").main()
        assert capsys.readouterr().out.endswith(f"Solved from the far corner: {solved}\n")
    runs = {run.syllabus: run for run in read_runs(tmp_path)}
    assert len(runs["look-back"].promotions) == 13
    assert np.nanmax(runs["look-back"].curves["target"]) == 1
