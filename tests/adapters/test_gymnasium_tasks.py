"""How a task reaches an environment, and what is said when that goes wrong."""

import copy
import multiprocessing
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import tblib.pickling_support
from gymnasium.vector import AutoresetMode

import syllabi as sy
from adapters.gymnasium_toys import LENGTHS, TROUBLES, Corridor, Troubled, corridor, play
from syllabi.adapters.gymnasium import ApplyTask, CurriculumEnv, CurriculumVectorEnv


def started(env, task, **arguments):
    env.set_task(task)
    return env.reset(**arguments)[0]


def test_a_mapping_is_reset_options_and_a_number_is_a_seed():
    assert started(ApplyTask(Corridor()), LENGTHS[2]) == 3
    expected = gym.make("CartPole-v1").reset(seed=7)[0]
    assert (started(ApplyTask(gym.make("CartPole-v1")), np.int64(7), seed=1) == expected).all()


@pytest.mark.filterwarnings("ignore:.*out of date")
@pytest.mark.parametrize(("limit", "limits"), [(None, [200, 500]), (700, [700, 700])])
def test_an_id_is_played_under_the_users_wrappers_and_arguments(limit, limits):
    made = gym.make("CartPole-v1", sutton_barto_reward=True, max_episode_steps=limit)
    env = ApplyTask(gym.wrappers.ReshapeObservation(made, (2, 2)))
    for name, steps in zip(["CartPole-v0", "CartPole-v1"], limits, strict=True):
        assert started(env, name).shape == (2, 2)
        assert env.unwrapped.spec.id == name
        assert str(env).count("TimeLimit") == 1
        assert env.get_wrapper_attr("_max_episode_steps") == steps
        assert env.step(0)[1] == 0  # where the usual reward is 1
    assert env.unwrapped is made.unwrapped


@pytest.mark.filterwarnings("ignore:.*out of date")
def test_one_seed_covers_every_id():
    def starts():
        env = ApplyTask(gym.make("CartPole-v1"))
        first = started(env, "CartPole-v1", seed=0)
        return [first[0], *(started(env, f"CartPole-v{n % 2}")[0] for n in range(4))]

    assert starts() == starts()
    assert len(set(starts())) == 5


def test_configure_has_a_seeded_generator():
    def noise(seed):
        drawn = []
        env = ApplyTask(
            Corridor(), options=dict, configure=lambda env, _: drawn.append(env.np_random.random())
        )
        started(env, LENGTHS[0], seed=seed)
        started(env, LENGTHS[0])
        return drawn

    assert noise(0) == noise(0) != noise(1)
    assert len(set(noise(0))) == 2


def test_an_environment_that_configure_returns_is_played():
    def lake(env, row):
        return gym.make("FrozenLake-v1", desc=[row], is_slippery=False)

    env = ApplyTask(lake(None, "SFG"), configure=lake)
    assert [started(env, row) for row in ("FSG", "GFS", "SFG")] == [1, 2, 0]

    limited = ApplyTask(Corridor(), configure=lambda env, n: gym.wrappers.TimeLimit(env, n))
    for steps in (1, 3):
        started(limited, steps, options={"length": 9})
        assert [limited.step(0)[3] for _ in range(steps)] == [False] * (steps - 1) + [True]

    chained = ApplyTask(gym.make("CartPole-v1"), configure=lambda env, task: env.unwrapped)
    started(chained, 0)
    assert "TimeLimit" in str(chained)


@pytest.mark.parametrize(
    ("env", "task", "message"),
    [
        ("FrozenLake-v1", "FrozenLake8x8-v1", r"8x8-v1: its observation space is Discrete\(64\)"),
        ("FrozenLake-v1", "FrozenLak-v1", "the task FrozenLak-v1: NameNotFound"),
        ("FrozenLake-v1", 0.5, "the task 0.5: it is not an environment id, a seed or"),
        ("CartPole-v1", {"low": 1, "high": 0}, "the task {'low': 1, 'high': 0}: ValueError"),
        (None, "easy", "the task easy: a name is taken as an environment id"),
    ],
)
def test_a_task_that_does_not_fit_is_named(env, task, message):
    with pytest.raises(sy.InputError, match=message):
        started(ApplyTask(gym.make(env) if env else Corridor()), task)


def test_an_error_in_a_step_keeps_its_type_and_names_the_task():
    env = ApplyTask(Troubled("raises"))
    started(env, LENGTHS[2])
    with pytest.raises(ZeroDivisionError, match="the task length=3"):
        env.step(0)


@pytest.mark.filterwarnings("ignore:.*ERROR")
@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
@pytest.mark.parametrize("trouble", TROUBLES)
def test_trouble_in_a_worker_names_the_task_and_the_vector_closes(trouble, mode):
    def troubled():
        tblib.pickling_support.install()  # as importing Dask does, so an error's cause is pickled
        return ApplyTask(Troubled(trouble))

    makers = [corridor, troubled]
    vector = gym.vector.AsyncVectorEnv(makers, context="fork", autoreset_mode=mode)
    envs = CurriculumVectorEnv(vector, sy.Curriculum(LENGTHS, sy.Uniform()))
    kind, message = TROUBLES[trouble]
    with pytest.raises(kind, match=message):
        envs.reset()
        for _ in range(200):
            envs.step(np.ones(2, int))
    envs.close()
    assert not any(process.is_alive() for process in vector.processes)


@pytest.mark.filterwarnings("ignore:.*ERROR")
@pytest.mark.parametrize(
    "vector", [gym.vector.SyncVectorEnv, partial(gym.vector.AsyncVectorEnv, context="fork")]
)
def test_a_curriculum_in_each_environment_is_refused(vector):
    envs = vector([lambda: CurriculumEnv(corridor(), sy.Curriculum(LENGTHS, sy.Uniform()))] * 2)
    with pytest.raises(sy.InputError, match=r"private copy.*CurriculumVectorEnv"):
        envs.reset()
    envs.close()


def test_environments_in_one_process_may_share_a_curriculum():
    curriculum = sy.Curriculum(LENGTHS, sy.Uniform())
    gym.vector.SyncVectorEnv([lambda: CurriculumEnv(corridor(), curriculum)] * 2).reset()
    assert curriculum.step == 2


def test_a_copy_in_any_other_process_is_refused():
    env = CurriculumEnv(corridor(), sy.Curriculum(LENGTHS, sy.Uniform()))
    play(env, 1)

    def use():
        with pytest.raises(sy.InputError, match="private copy"):
            env.reset()

    process = multiprocessing.get_context("fork").Process(target=use)
    process.start()
    process.join()
    assert process.exitcode == 0


@pytest.mark.parametrize(
    ("task", "how", "message"),
    [
        ({"length": 0.25}, {}, "never reads 'length'.*configure="),
        ({"high": 0.1, "length": 0.25}, {}, "never reads 'length' from"),
        (0.25, {"options": lambda task: {"length": task}}, "never reads 'length'"),
        (0.25, {"configure": lambda env, x: setattr(env, "length", x)}, "env.unwrapped.length"),
    ],
)
def test_a_task_that_would_change_nothing_is_refused(task, how, message):
    with pytest.raises(sy.InputError, match=message):
        started(ApplyTask(gym.make("CartPole-v1"), **how), task)


def test_options_that_the_environment_keeps_are_judged_after_an_episode():
    env = ApplyTask(Corridor())
    started(env, {"length": 1, "width": 2})
    env.step(0)
    with pytest.raises(sy.InputError, match="never reads 'width'"):
        env.reset()


@pytest.mark.parametrize("read", [dict, copy.deepcopy, lambda x: {**x}, lambda x: dict(x.items())])
def test_options_that_a_wrapper_copies_are_taken_to_be_read(read):
    class Copying(gym.Wrapper):
        def reset(self, *, seed=None, options=None):
            return self.env.reset(seed=seed, options=read(options))

    assert started(ApplyTask(Copying(Corridor())), {"length": 3}) == 3
