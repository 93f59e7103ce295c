import json
import tomllib

import numpy as np
import pytest

import syllabi as sy
from syllabi.core.draws import chance
from syllabi.syllabuses.catalogue import build
from syllabi.syllabuses.mixtures import ado
from syllabuses.table import SOURCES, mix

SIZED = sy.Tasks.named(["web", "code", "wiki"], [900, 90, 10])
BARE = sy.Tasks.named(list(SIZED))


@pytest.mark.parametrize(
    ("syllabus", "options", "expected"),
    [
        (sy.Proportional(), {}, [0.9, 0.09, 0.01]),
        (sy.Proportional(2), {}, [0.703414, 0.222439, 0.074146]),
        (sy.Proportional(float("inf")), {}, [1 / 3] * 3),
        (sy.Proportional(1e-9), {}, [1, 0, 0]),
        (sy.UniMax(2, 600), {}, [400 / 600, 180 / 600, 20 / 600]),
        (sy.UniMax(), {"budget": 600, "max_epochs": 2}, [400 / 600, 180 / 600, 20 / 600]),
        (sy.UniMax(), {"budget": 1_000}, [0.9, 0.09, 0.01]),
        (sy.UniMax(), {"budget": 30}, [1 / 3] * 3),
        (sy.Balanced(), {}, [0.6, 0.36, 0.04]),
        (sy.Balanced(), {"budget": 500}, [0.46, 0.46, 0.08]),
        (sy.Balanced(), {"budget": 600, "max_epochs": 2}, [400 / 600, 180 / 600, 20 / 600]),
        (sy.Balanced(), {"budget": 9_000}, [0.9, 0.09, 0.01]),
        (sy.ADO(), {}, [0.9, 0.09, 0.01]),
    ],
)
def test_shares(syllabus, options, expected):
    assert sy.Curriculum(SIZED, syllabus, **options).probs() == pytest.approx(expected, abs=1e-6)


def test_balanced_protects_a_small_source_beside_a_stream():
    tasks = sy.Tasks.named(["stream", "small"], [None, 10])
    assert sy.Curriculum(tasks, sy.Balanced(), budget=400).probs() == pytest.approx([0.9, 0.1])
    assert sy.Curriculum(tasks, sy.Balanced()).probs().tolist() == [0.5, 0.5]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sy.Curriculum(BARE, sy.Proportional()), "Proportional needs the size of each"),
        (lambda: sy.Curriculum(sy.Tasks.named(["a", "b"], [1, None]), sy.UniMax()), "size of 'b'"),
        (lambda: sy.Curriculum(SIZED, sy.UniMax()), "budget="),
        (lambda: sy.Curriculum(SIZED, sy.UniMax(2, 2_001)), "can give only 2,000"),
        (lambda: sy.Proportional(0), "above 0"),
        (lambda: sy.Phases({5: sy.Uniform()}), "first start is 0"),
        (lambda: sy.Phases({0: [1], 0.5: [1], 900: [1]}), "all fractions"),
        (lambda: sy.Phases({0: [1], -3: [1]}), "at least 0"),
        (lambda: sy.Phases([sy.Uniform()]), "must map each start"),
        (lambda: sy.Phases({0: sy.Uniform}), "a syllabus or to weights"),
        (lambda: sy.Curriculum(SIZED, sy.Phases({0: sy.Uniform(), 0.5: {"wiki": 1}})), "budget="),
        (lambda: sy.Curriculum(SIZED, sy.Phases({0: sy.Uniform(), 9: {"wik": 1}})), "mean 'wiki'"),
        (
            lambda: sy.Curriculum(
                SIZED, sy.Phases({0: sy.Uniform(), 0.9: {"wiki": 1}}), budget=500, max_epochs=2
            ),
            "Phase 2's part of the budget is 50 rows",
        ),
    ],
)
def test_mistakes_are_refused_before_training(make, message):
    with pytest.raises(sy.InputError, match=message):
        make()


@pytest.mark.parametrize("start", [90, 0.9])
def test_a_final_phase_starts_at_a_step_or_at_a_fraction_of_the_budget(start):
    phases = sy.Phases({0: sy.Proportional(), start: {"wiki": 3, "code": 1}})
    curriculum = sy.Curriculum(SOURCES, phases, budget=10_000)
    assert curriculum.explain().startswith("Phase 1 of 2, until")
    shares = np.array([draw.shares for draw in mix(curriculum, 100)])
    assert np.allclose(shares[:90], [0.9, 0.09, 0.01])
    assert np.allclose(shares[90:], [0, 0.25, 0.75])


def test_a_cap_saves_data_for_the_phase_that_wants_it():
    phases = sy.Phases({0: sy.Uniform(), 0.5: {"web": 1}, 0.9: {"wiki": 1, "web": 9}})
    curriculum = sy.Curriculum(SOURCES, phases, budget=50_000, max_epochs=1)
    shares = np.array([draw.shares for draw in mix(curriculum, 500)])
    assert shares[[0, 240], 2] == pytest.approx(500 / 25_000, abs=0.005)
    assert shares[[455, 490], 2] == pytest.approx(0.1, abs=0.01)
    assert curriculum.epochs[2] == pytest.approx(1, abs=0.01)


def test_a_phase_behaves_as_its_syllabus_does_alone():
    alone = sy.Curriculum(SOURCES, sy.PredictionGain(eta=0.1))
    phased = sy.Curriculum(SOURCES, sy.Phases({0: alone.syllabus, 40: sy.Fixed([0, 0, 1])}))
    assert mix(phased, 40, batch=10) == mix(alone, 40, batch=10)
    assert phased.probs().tolist() == [0, 0, 1]


def test_phases_in_a_study_file():
    text = """[schedule]
    0 = "proportional"
    50 = {name = "unimax", budget = 500}
    90 = {wiki = 3, code = 1}"""
    built = build("phases", tomllib.loads(text), tasks=SIZED, scoring=sy.Scoring("loss", "lower"))
    wanted = {0: sy.Proportional(), 50: sy.UniMax(budget=500), 90: {"wiki": 3, "code": 1}}
    assert built == sy.Phases(wanted)


def test_ados_preference():
    speeds = np.array([0.2 * 1, 0.4 * 1.5])
    found = ado.preference(np.array([0.8, 0.2]), np.array([0.5, 0.5]), speeds)
    assert found == pytest.approx([0.571429, 0.428571], abs=1e-6)


@pytest.mark.parametrize(("e", "b", "a"), [(2, 1, 0.3), (0.01, 0.002, 0.5), (0, 300, 0.1)])
def test_ados_fit_recovers_a_power_law_on_any_scale(e, b, a):
    times = np.linspace(0.1, 1, 30)
    found = ado.speed_range(times, e + b * times**-a, np.ones(30))
    assert found == pytest.approx((a * b, a * b), rel=1e-4)
    assert ado.speed_range(times, e + b * times, np.ones(30))[0] == 0


def falling_on_code(scale):
    def metrics(task, step):
        learning = {"web": 1, "code": 8, "wiki": 0}[task] * (step + 1) ** -0.4
        return {"loss": scale * (2 + learning + 0.1 * chance(step, task)[0])}

    return metrics


def test_ado_favours_the_source_that_is_still_learning_whatever_the_loss_is_measured_in():
    small, large = sy.Curriculum(BARE, sy.ADO()), sy.Curriculum(BARE, sy.ADO())
    mix(small, 300, falling_on_code(1e-3))
    mix(large, 300, falling_on_code(1e3))
    assert small.probs() == pytest.approx(large.probs())
    assert small.probs()[1] > 0.85
    assert 0.005 < small.probs()[2] < 0.03
    assert "3 of 3 sources are fitted" in small.explain()


@pytest.mark.filterwarnings("ignore:ADO has repeated")
@pytest.mark.parametrize("sizes", [(900, 90, 10), (5, 3, 2), (9_990, 9, 1)])
@pytest.mark.parametrize("noise", [0, 0.3])
@pytest.mark.parametrize(
    "curve",
    [lambda step: 2.3, lambda step: 2 + 3 * (step + 1) ** -0.4, lambda step: 1 + 3 * 0.99**step],
    ids=["flat", "power law", "exponential"],
)
def test_ado_keeps_the_natural_shares_of_sources_that_learn_alike(curve, noise, sizes):
    curriculum, rng = (
        sy.Curriculum(sy.Tasks.named([*"abc"], sizes), sy.ADO()),
        np.random.default_rng(0),
    )
    for _ in range(3):
        mix(curriculum, 80, lambda task, step: {"loss": curve(step) + noise * rng.normal()})
        assert curriculum.probs() == pytest.approx(np.divide(sizes, sum(sizes)), rel=0.02)


def test_ado_does_not_reward_a_source_for_being_memorised():
    def metrics(task, step):
        if task == "code" and step >= 20:  # its rows now repeat
            return {"loss": 2 * (20 / step) ** 0.7}
        return {"loss": 2.0, "first_loss": 2.0, "first_amount": 1}

    curriculum = sy.Curriculum(BARE, sy.ADO())
    mix(curriculum, 200, metrics)
    assert curriculum.probs() == pytest.approx([1 / 3] * 3)


def test_ado_learns_from_batches_of_one_task_and_its_state_does_not_grow():
    curriculum, lengths = sy.Curriculum(BARE, sy.ADO()), []
    for step in range(1_000):
        draw = curriculum.sample()
        curriculum.observe(draw, **falling_on_code(1)(draw.task, step))
        if step in (63, 999):
            lengths.append(json.dumps(curriculum.state_dict()).count(","))
    assert curriculum.probs()[1] > 0.8
    assert lengths[1] <= lengths[0] + 10
