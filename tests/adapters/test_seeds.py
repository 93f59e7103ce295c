"""A chooser with no seed follows the run's, in every host."""

import lightning
import pytest
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv

import syllabi as sy
from adapters import huggingface_toys, trl_toys
from adapters.gymnasium_toys import LENGTHS, corridor
from adapters.lightning_helpers import ROWS, Tiny, new_trainer
from adapters.loader_helpers import TASK_OF, TASKS, through_json
from adapters.mixing_helpers import mixing
from syllabi.adapters.dataloader import CurriculumLoader
from syllabi.adapters.gymnasium import CurriculumEnv
from syllabi.adapters.lightning import CurriculumCallback, LightningLoader
from syllabi.adapters.recording import Recorder
from syllabi.adapters.sb3 import CurriculumVecEnv
from syllabi.runlog.records import read_runs

pytestmark = pytest.mark.filterwarnings("ignore:::lightning", "ignore:.*LeafSpec")


def shuffled(own=None, **options):
    return CurriculumLoader(
        range(90), sy.Selection(90, sy.Shuffle(), seed=own), batch_size=9, **options
    )


def in_a_loop(build):
    def rows(seed, own, folder):
        loader = build(own)
        torch.manual_seed(seed)  # after it is built, as a DataLoader allows
        return [list(batch) for _, batch in loader]

    return rows


def by_task(own):
    curriculum = sy.Curriculum(TASKS, sy.Uniform(), own)
    return CurriculumLoader(range(90), curriculum, task_of=TASK_OF, batch_size=4, steps=9)


def bare(seed, own, folder):
    torch.manual_seed(seed)
    return sy.Selection(90, sy.Shuffle(), seed=own).sample(9)


def in_trainer(name):
    def rows(seed, own, folder):
        selection = sy.Selection(30, sy.Shuffle(), seed=own)
        options = {"curriculum": selection, "task_of": None, "args": {name: seed, "max_steps": 2}}
        trainer = huggingface_toys.trainer(folder, None, **options)
        trainer.train()
        return trainer.seen

    return rows


def in_grpo(seed, own, folder):
    trainer = trl_toys.grpo(folder, sy.Uniform(), seed=own, args={"seed": seed, "max_steps": 2})
    trainer.train()
    return [row for row, *_ in trainer.scored]


def in_lightning(seed, own, folder):
    with pytest.MonkeyPatch.context() as patch:
        for name in ("PL_GLOBAL_SEED", "PL_SEED_WORKERS"):
            patch.setenv(name, "0")  # so that they are taken away again
        lightning.seed_everything(seed, verbose=False)
        module, selection = Tiny(), sy.Selection(90, sy.Shuffle(), seed=own)
        loader = LightningLoader(ROWS, selection, batch_size=4, batches_per_epoch=3)
        new_trainer([CurriculumCallback()]).fit(module, loader)
    return module.seen


def in_gymnasium(seed, own, folder):
    env, lengths = CurriculumEnv(corridor(), sy.Curriculum(LENGTHS, sy.Uniform(), own)), []
    for episode in range(12):
        lengths.append(env.reset(seed=None if episode else seed)[0])
        env.step(0)
    return lengths


def in_stable_baselines(seed, own, folder):
    env = CurriculumVecEnv(DummyVecEnv([corridor]), sy.Curriculum(LENGTHS, sy.Uniform(), own))
    model = PPO("MlpPolicy", env, n_steps=32, batch_size=32, n_epochs=1, seed=seed).learn(32)
    return model.rollout_buffer.observations.tolist()


HOSTS = {
    "a selection in a loop": in_a_loop(shuffled),
    "a curriculum in a loop": in_a_loop(by_task),
    "a mixture in a loop": in_a_loop(lambda own: mixing(seed=own, loader={"steps": 5})),
    "no adapter": bare,
    "Trainer's seed": in_trainer("seed"),
    "Trainer's data_seed": in_trainer("data_seed"),
    "GRPO": in_grpo,
    "Lightning": in_lightning,
    "Gymnasium": in_gymnasium,
    "Stable-Baselines3": in_stable_baselines,
}


@pytest.mark.parametrize("host", HOSTS)
def test_the_runs_seed_is_taken_unless_the_chooser_has_its_own(host, tmp_path):
    first, second, own = (HOSTS[host](*seeds, tmp_path) for seeds in [(1, None), (2, None), (2, 1)])
    assert first != second
    assert first == own


def test_a_resumed_run_keeps_the_seed_that_it_began_with():
    torch.manual_seed(1)
    whole, first = [batch.tolist() for _, batch in shuffled()], shuffled()
    next(iter(first))
    torch.manual_seed(2)
    (second := shuffled()).load_state_dict(through_json(first.state_dict()))
    assert [batch.tolist() for _, batch in second] == whole[1:]


def test_recorded_runs_are_told_apart_by_the_seeds_that_they_took(tmp_path):
    for seed in (5, 6):
        loader = shuffled(record=Recorder(tmp_path))
        torch.manual_seed(seed)
        list(loader)
    assert [run.seed for run in read_runs(tmp_path)] == [5, 6]
