import csv
import json
import zipfile

import gymnasium as gym
import numpy as np
import pytest
from minigrid.wrappers import ImgObsWrapper
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.callbacks import BaseCallback, CheckpointCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack, VecNormalize

import syllabi as sy
from adapters.gymnasium_toys import LENGTHS, TROUBLES, Corridor, Troubled, corridor, levels
from adapters.listening import Listener, example, heard
from syllabi.adapters.gymnasium import CurriculumEnv
from syllabi.adapters.recording import Recorder
from syllabi.adapters.sb3 import ApplyTask, CurriculumCallback, CurriculumVecEnv
from syllabi.runlog.records import read_runs

TINY = {"policy_kwargs": {"net_arch": []}, "seed": 0, "device": "cpu"}


def listening(*metrics, **validation):
    return sy.Curriculum(LENGTHS, Listener(metrics or ("reward",), **validation))


def corridors(curriculum=None, count=3, **record):
    vector = DummyVecEnv([corridor] * count)
    return CurriculumVecEnv(vector, curriculum, **record) if curriculum else vector


def ppo(env):
    return PPO("MlpPolicy", env, n_steps=8, batch_size=8 * env.num_envs, n_epochs=1, **TINY)


def play(env, steps):
    """The lengths of the episodes that ended, as the environments showed them."""
    lengths, ended = env.reset(), []
    for _ in range(steps):
        before = lengths
        lengths, _, done, _ = env.step(before % 2)
        ended += before[done].tolist()
    return ended


class Spy(BaseCallback):
    """Notes what each environment showed, and the host's advantages under each draw's id."""

    def __init__(self, env):
        super().__init__()
        self.env, self.ids, self.shown, self.advantages = env, [], [], {}

    def _on_step(self):
        self.ids.append([draw.id for draw in self.env.draws])
        self.shown.append(self.model._last_obs.tolist())
        return True

    def _on_rollout_end(self):
        advantages = self.model.rollout_buffer.advantages
        for number, value in zip(np.ravel(self.ids[-8:]), advantages.ravel(), strict=True):
            self.advantages.setdefault(number, []).append(value)


@pytest.mark.parametrize("method", ["fork", pytest.param(None, marks=pytest.mark.slow)])
def test_subprocesses_follow_one_curriculum_just_as_a_dummy_vector_does(method):
    here = corridors(listening("reward", "success"), 2)
    there = CurriculumVecEnv(SubprocVecEnv([corridor] * 2, method), listening("reward", "success"))
    lengths = play(there, 60)
    there.close()
    assert lengths == play(here, 60)
    assert there.state_dict() == here.state_dict()
    told = [(f["task"] + 1, f["reward"], f["cost"], f["success"]) for f in heard(there.curriculum)]
    assert told == [(n, n * n, n, n % 2) for n in lengths]
    assert set(lengths) == {1, 2, 3, 4}


def test_a_curriculum_in_each_environment_is_refused(capfd):
    def make():
        return CurriculumEnv(corridor(), listening())

    with pytest.raises(sy.InputError, match="private copy"):
        DummyVecEnv([make] * 2).reset()
    vector = SubprocVecEnv([make], "fork")
    with pytest.raises(EOFError):  # the host passes no error on from a worker
        vector.reset()
    vector.processes[0].join()
    assert "private copy" in capfd.readouterr().err
    assert ppo(DummyVecEnv([make])).learn(8).num_timesteps == 8


@pytest.mark.parametrize("use", ["training", "evaluation"])
@pytest.mark.parametrize("trouble", TROUBLES)
def test_trouble_in_a_subprocess_names_the_task_and_the_vector_closes(trouble, use):
    vector = SubprocVecEnv([corridor, lambda: ApplyTask(Troubled(trouble))], "fork")
    env = CurriculumVecEnv(vector, listening()) if use == "training" else corridors(listening())
    kind, message = TROUBLES[trouble]
    with pytest.raises(kind, match=message):
        play(env, 200) if use == "training" else env.evaluate(vector, ppo(env), episodes=2)
    vector.close()
    assert not any(process.is_alive() for process in vector.processes)


@pytest.mark.slow
def test_a_process_killed_between_steps_is_named_under_the_default_start_method():
    vector = SubprocVecEnv([corridor] * 2)
    env = CurriculumVecEnv(vector, sy.Curriculum(LENGTHS, sy.TargetOnly()))
    env.reset()
    vector.processes[1].kill()
    with pytest.raises(RuntimeError, match=r"environment 1 died.*playing the task length=4"):
        env.step(np.zeros(2, int))
    env.close()


def test_an_episodes_score_is_the_mean_of_the_hosts_advantages():
    env = corridors(listening("abs_advantage"))
    spy = Spy(env)
    ppo(env).learn(96, [spy, CurriculumCallback()])
    assert len(heard(env.curriculum)) > 20
    for each in heard(env.curriculum):
        assert each["abs_advantage"] == pytest.approx(np.abs(spy.advantages[each["id"]]).mean())


def test_levels_are_trained_on_and_evaluated_on_held_out_ones():
    env = CurriculumVecEnv(DummyVecEnv([levels] * 2), sy.Selection(12, sy.LevelReplay()))
    spy, callback = Spy(env), CurriculumCallback(DummyVecEnv([levels] * 2), eval_episodes=5)
    ppo(env).learn(96, [spy, callback])
    assert 6 < len(set(np.ravel(spy.shown))) <= 12 > np.max(spy.shown)
    assert (callback.scores["success"], callback.scores["cost"]) == (0.6, 11)  # seeds 12 to 16


def test_evaluation_opens_a_gate_and_reaches_the_logger_and_the_record(tmp_path):
    labels = sy.Tasks.ordered([f"{'a long name that is cut short ' * 2}{n}" for n in (1, 2, 3)])

    def make():
        return ApplyTask(Corridor(), options=lambda task: {"length": int(task[-1])})

    curriculum = sy.Curriculum(labels, sy.Naive(until=sy.AtLeast("reward", 1)))
    record = Recorder(tmp_path / "record", scoring=sy.Scoring("reward", "higher"))
    model = ppo(CurriculumVecEnv(DummyVecEnv([make] * 3), curriculum, record=record))
    model.set_logger(configure(str(tmp_path), ["stdout", "csv"]))
    model.learn(120, CurriculumCallback(DummyVecEnv([make]), eval_every=50, eval_episodes=1))
    rows = list(csv.DictReader((tmp_path / "progress.csv").open()))
    assert all(row["curriculum/rung"] for row in rows)
    scored = [row for row in rows if row["eval_tasks/reward"]]
    assert [int(row["time/total_timesteps"]) for row in scored] == [0, 72, 120]
    assert [float(row["curriculum/rung"]) for row in scored] == [1, 2, 2]
    by_task = sorted(name for name in scored[0] if name.startswith("eval_tasks/reward/"))
    assert [float(scored[0][name]) for name in by_task] == [1, 4, 9]
    (run,) = read_runs(tmp_path / "record")
    assert (run.ending.outcome, np.nanmax(run.curves["target"])) == ("finished", 9)


def test_a_checkpoint_holds_the_curriculum_and_the_record_of_that_very_step(tmp_path):
    def build():
        return corridors(listening(), record=Recorder(tmp_path / "record", every=5))

    class Keep(BaseCallback):
        def _on_step(self):
            states[self.num_timesteps] = json.loads(json.dumps(first.state_dict()))
            return True

    first, states = build(), {}
    checkpoints = CheckpointCallback(13, tmp_path)
    ppo(first).learn(72, [CurriculumCallback(), checkpoints, Keep()])

    by_hand = corridors(listening())
    by_hand.load_state_dict(states[39])
    play(by_hand, 16)
    resumed = build()
    model = PPO.load(tmp_path / "rl_model_39_steps.zip", resumed)
    spy = Spy(resumed)
    model.learn(48, [CurriculumCallback(), spy], reset_num_timesteps=False)
    assert resumed.curriculum.state_dict() == by_hand.curriculum.state_dict()
    assert spy.shown[0] == [each["choice"]["task"] + 1 for each in states[39]["in_flight"][:3]]
    (run,) = read_runs(tmp_path / "record")
    assert run.ending.step == run.draws.sum() == len(heard(resumed.curriculum))


def test_a_saved_model_holds_plain_types_and_refuses_another_curriculum(tmp_path):
    env, path = corridors(listening()), tmp_path / "model.zip"
    model = ppo(env).learn(24, CurriculumCallback())
    model.learn(24, CurriculumCallback(), reset_num_timesteps=False).save(path)
    assert PPO.load(path).syllabi_state["curriculum"] == env.curriculum.state_dict()
    assert "syllabi_state" in json.loads(zipfile.ZipFile(path).read("data"))
    other = corridors(sy.Curriculum(LENGTHS, sy.Uniform()))
    with pytest.raises(sy.InputError, match=r"different curriculum.*resume=False"):
        PPO.load(path, other).learn(24, CurriculumCallback())
    PPO.load(path, other).learn(24, CurriculumCallback(resume=False)).save(path)
    assert PPO.load(path).syllabi_state["curriculum"] == other.curriculum.state_dict()

    ppo(env).learn(24).save(path)
    with pytest.raises(sy.InputError, match=r"saved without a curriculum.*resume=False"):
        PPO.load(path, corridors(listening())).learn(
            24, CurriculumCallback(), reset_num_timesteps=False
        )


def test_a_task_can_be_added_to_a_saved_model(tmp_path):
    def build(*lengths):
        return corridors(sy.Curriculum(sy.Tasks.grid(length=lengths), sy.Learnability()))

    before, after, path = build(1, 2), build(1, 2, 3), tmp_path / "model.zip"
    ppo(before).learn(48, CurriculumCallback()).save(path)
    with pytest.raises(sy.InputError, match="give CurriculumCallback strict=False"):
        PPO.load(path, after).learn(24, CurriculumCallback())
    with pytest.warns(UserWarning, match="length"):
        PPO.load(path, after).learn(0, CurriculumCallback(strict=False))
    assert after.curriculum.step == before.curriculum.step
    assert set(play(after, 40)) == {1, 2, 3}


def test_an_off_policy_model_logs_the_figures_with_every_line(tmp_path):
    env = corridors(listening())
    model = DQN("MlpPolicy", env, buffer_size=100, learning_starts=300, **TINY)
    model.set_logger(configure(str(tmp_path), ["csv"]))
    model.learn(300, CurriculumCallback(), log_interval=15)
    rows = list(csv.DictReader((tmp_path / "progress.csv").open()))
    assert len(rows) > 5
    assert all(row["curriculum/top_prob"] for row in rows)


def test_evaluation_uses_trainings_normaliser_and_rewards_stay_raw():
    def poles():
        return make_vec_env("CartPole-v1", 2, seed=0, wrapper_class=ApplyTask)

    curriculum = sy.Curriculum(sy.Tasks.grid(high=[0.05, 0.1]), Listener(("reward",)))
    env, judges = VecNormalize(CurriculumVecEnv(poles(), curriculum)), VecNormalize(poles())
    A2C("MlpPolicy", env, n_steps=40, **TINY).learn(80, CurriculumCallback(judges, eval_episodes=1))
    assert (judges.obs_rms.mean == env.obs_rms.mean).all()
    assert {each["reward"] / each["cost"] for each in heard(curriculum)} == {1}
    with pytest.raises(sy.InputError, match="around eval_env too"):
        A2C("MlpPolicy", env, **TINY).learn(10, CurriculumCallback(poles()))


def test_ids_images_and_the_hosts_own_wrappers_work_together():
    def room():
        return ImgObsWrapper(gym.make(ids[0], max_steps=3))

    def rooms(kind, **how):
        made = make_vec_env(room, 2, wrapper_class=ApplyTask, vec_env_cls=kind, vec_env_kwargs=how)
        return VecFrameStack(made, 2)

    ids = ["MiniGrid-Empty-5x5-v0", "MiniGrid-DoorKey-8x8-v0"]
    curriculum = sy.Curriculum(sy.Tasks.ordered(ids), sy.TargetOnly())
    env = CurriculumVecEnv(rooms(SubprocVecEnv, start_method="fork"), curriculum)
    callback = CurriculumCallback(rooms(DummyVecEnv), eval_episodes=2)
    model = ppo(env).learn(16, callback)
    assert env.get_attr("width") == [8, 8]
    env.close()
    assert {episode["l"] for episode in model.ep_info_buffer} == {3}  # from the host's Monitor
    assert [callback.scores[name]["cost"] for name in ids] == [6, 6]


def learn(env, callback=None, kind=A2C):
    kind("MlpPolicy", env, **TINY).learn(10, callback)


def gated():
    return corridors(listening(validation=("success",)))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: CurriculumVecEnv(DummyVecEnv([Corridor]), listening()), "wrapper_class=ApplyTask"),
        (lambda: CurriculumVecEnv(corridor(), listening()), "DummyVecEnv or SubprocVecEnv"),
        (lambda: corridors(listening("loss")), "such as Learnability"),
        (lambda: CurriculumCallback(listening()), "eval_env must be a vector"),
        (lambda: learn(gym.make("CartPole-v1"), CurriculumCallback()), "trains on CurriculumVec"),
        (lambda: learn(corridors(listening("abs_advantage"))), "callback=CurriculumCallback"),
        (lambda: learn(corridors(listening("abs_advantage")), CurriculumCallback(), DQN), "DQN"),
        (lambda: learn(gated(), CurriculumCallback()), "Give it eval_env="),
        (
            lambda: learn(gated(), CurriculumCallback(DummyVecEnv([lambda: corridor(None)]))),
            "success=",
        ),
        (lambda: learn(env := gated(), CurriculumCallback(env)), "another vector"),
        (lambda: learn(gated(), CurriculumCallback(corridors(), eval_tasks=[9])), "Unknown task"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(sy.InputError, match=message):
        mistake()


def test_the_example_trains_saves_and_resumes(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("torch.set_num_threads", lambda count: None)  # it would outlive the test
    main = example("sb3_minigrid").main
    short = [f"--out={tmp_path}", "--steps=1", "--episodes=1"]
    main(short)
    main([*short, "--resume"])
    assert capsys.readouterr().out.count("MiniGrid-DoorKey-8x8-v0: ") == 2
    (run,) = read_runs(tmp_path)
    assert np.isfinite(run.curves["target"]).sum() == 3  # at 0, 1,024 and 2,048 steps
