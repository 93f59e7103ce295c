"""Resuming with strict=False, after the tasks or an option have changed."""

import json

import numpy as np
import pytest

import syllabi as sy
from released.states import HighLoss
from syllabi.core.curriculum.carrying import old_places
from syllabuses.table import ALL, SOURCES, TASKS, drive, mix

CHANGED = sy.Tasks.named(["maths", "wiki", "web"], [500, 1_000, 90_000], "tokens")


def carried(first, tasks, syllabus=None, **options):
    second = sy.Curriculum(tasks, syllabus or first.syllabus, **options)
    saved = json.loads(json.dumps(first.state_dict(), sort_keys=True))
    with pytest.raises(sy.InputError, match="strict=False"):
        second.load_state_dict(saved)
    with pytest.warns(UserWarning, match="Since this state was saved") as told:
        said = " ".join(second.load_state_dict(saved, strict=False))
    assert [str(warning.message) for warning in told] == [said]
    assert (second.step, second.seed) == (first.step, first.seed)
    return second, said


def mixed(syllabus, steps=20, **options):
    curriculum = sy.Curriculum(SOURCES, syllabus, seed=3, **options)
    mix(curriculum, steps, batch=60)
    return curriculum


def climbed(labels, rung, syllabus=None):
    curriculum = sy.Curriculum(
        sy.Tasks.ordered(list(labels)), syllabus or sy.Naive(sy.AfterSteps(4))
    )
    drive(curriculum, 4 * rung + 3)
    return curriculum


@pytest.mark.parametrize("name", [name for name in ALL if name != "fixed"])
def test_every_syllabus_carries_on_with_more_tasks_and_then_resumes_exactly(name):
    first = sy.Curriculum(TASKS, ALL[name], seed=3)
    drive(first, 40)
    wider = sy.Tasks.grid(length=range(1, 6), repeats=range(4)).with_sizes(range(500, 520), "rows")
    second, said = carried(first, wider)
    assert "afresh" not in said
    third = sy.Curriculum(wider, ALL[name])
    third.load_state_dict(second.state_dict())
    assert drive(third, 20) == drive(second, 20)


@pytest.mark.parametrize(
    "syllabus",
    [
        sy.PredictionGain(eta=0.1),
        sy.Learnability(),
        sy.Auto("loss", "lower"),
        sy.ErrorSoftmax("error", "lower"),
        sy.TeacherStudent("error", "lower", temperature=0.1),
        sy.Phases({0: sy.Learnability(), 999: sy.Uniform()}),
        HighLoss(),
    ],
    ids=lambda syllabus: type(syllabus).__name__,
)
def test_what_was_learned_follows_the_labels(syllabus):
    first = sy.Curriculum(SOURCES, syllabus)
    drive(first, 80)
    turned = sy.Tasks.named(["wiki", "web", "code"], [1_000, 90_000, 9_000], "tokens")
    second, _ = carried(first, turned)
    assert second.probs() == pytest.approx(first.probs()[[2, 0, 1]])
    assert second.probs() != pytest.approx(sy.Curriculum(turned, syllabus).probs())


def test_ados_fits_follow_the_labels():
    first = sy.Curriculum(SOURCES, sy.ADO())
    for step in range(1, 81):
        losses = {"web": 2.0, "code": 1 + 4 * step**-0.3, "wiki": 2.0}
        parts = {task: {"amount": 10, "loss": loss} for task, loss in losses.items()}
        first.observe_mixed(first.sample(mixed=True), parts)
    turned = sy.Tasks.named(["wiki", "web", "code"], [1_000, 90_000, 9_000], "tokens")
    second, _ = carried(first, turned)
    assert second.probs() == pytest.approx(first.probs()[[2, 0, 1]]) and second.probs()[2] > 0.5


def test_a_source_is_added_and_another_dropped():
    first = mixed(sy.PredictionGain(eta=0.1, epsilon=0))
    second, said = carried(first, CHANGED)
    assert old_places(first.state_dict(), CHANGED) == [None, 2, 0]
    assert second.used.tolist() == [0, first.used[2], first.used[0]]
    (maths, wiki, web), before = second.probs(), first.probs()
    assert (maths, wiki / web) == pytest.approx((1 / 3, before[2] / before[0]))
    assert "New, with no history: 'maths'. Dropped: 'code'. PredictionGain keeps" in said
    assert "Used 1,200 tokens" in second.explain()


def test_a_mixed_draw_over_other_tasks_takes_no_feedback():
    first = mixed(sy.ADO())
    waiting = first.sample(mixed=True)
    second, _ = carried(first, sy.Tasks.named(["web"], unit="tokens"))
    with pytest.raises(sy.InputError, match="drawn before the tasks changed"):
        second.observe_mixed(waiting, {"web": {"amount": 1, "loss": 1}})


def test_with_no_change_the_resume_is_exact_and_says_nothing():
    first, second = mixed(sy.ADO()), mixed(sy.ADO(), 0)
    assert second.load_state_dict(first.state_dict(), strict=False) == []
    assert mix(second, 30) == mix(first, 30)


def test_new_weights_apply_at_once():
    second, said = carried(mixed(sy.Fixed({"web": 1})), SOURCES, sy.Fixed({"web": 1, "wiki": 3}))
    assert second.probs().tolist() == [0.25, 0, 0.75]
    assert second.used.tolist() == [1_200, 0, 0]
    assert "weights.wiki was unset and is now 3" in said


@pytest.mark.parametrize(
    ("syllabus", "kept"),
    [
        (sy.Learnability(alpha=0.5), True),
        (sy.Learnability("abs_advantage"), False),
        (sy.Auto("success", "higher"), False),
    ],
)
def test_learning_outlives_an_option_unless_the_measure_or_the_rule_changes(syllabus, kept):
    first = mixed(sy.Learnability())
    second, said = carried(first, SOURCES, syllabus)
    assert second.probs() == pytest.approx((first if kept else mixed(syllabus, 0)).probs())
    assert ("starts afresh" in said) != kept


def test_a_higher_cap_brings_a_spent_source_back():
    first = mixed(sy.Uniform(), 60, max_epochs=1)
    first.run_out("wiki", warn=False)
    assert carried(first, CHANGED, max_epochs=1)[0].probs().tolist() == [0.5, 0, 0.5]
    assert carried(first, SOURCES, max_epochs=2)[0].probs() == pytest.approx([1 / 3] * 3)


def test_a_budget_that_what_is_left_cannot_fill_is_told_of():
    first = mixed(sy.Fixed({"wiki": 1}), 30)
    with pytest.warns(UserWarning, match="will end 200 tokens short"):
        first.run_out("wiki", warn=False)
        sy.Curriculum(SOURCES, sy.Fixed({"wiki": 2}), budget=2_000).load_state_dict(
            first.state_dict(), strict=False
        )


def test_a_change_of_unit_keeps_the_epochs():
    first = mixed(sy.Uniform())
    second, _ = carried(first, sy.Tasks.named(list(SOURCES), [900, 300, 10]))
    assert second.epochs == pytest.approx(first.epochs)


@pytest.mark.parametrize(
    ("labels", "syllabus", "task", "stay"),
    [
        ("xabcde", None, "c", 1),
        ("bcd", None, "c", 1),
        ("abde", None, "b", 4),
        ("de", None, "d", 4),
        ("abcde", sy.Naive(sy.AfterSteps(6)), "c", 6),
        ("abcde", sy.Naive(sy.AfterSteps(4), ladder=list("ace")), "c", 1),
        ("abcde", sy.LookBack(sy.AfterSteps(4)), "c", 4),
    ],
)
def test_a_ladder_stays_on_its_task_or_the_nearest_easier_one(labels, syllabus, task, stay):
    second, said = carried(climbed("abcde", 2), sy.Tasks.ordered(list(labels)), syllabus)
    assert f"({task})" in said
    rung = second.stage.rung
    drive(second, stay - 1)
    assert second.stage.rung == rung
    drive(second, 1)
    assert second.stage.rung == rung + 1


class Habits(sy.Syllabus):
    """Keeps its state in each of the shapes that a user might."""

    def start(self, state):
        count = len(state.tasks)
        state.update(pairs=np.zeros((count, count)), by_label=dict.fromkeys(state.tasks, 0))
        state.update(by_index={str(index): 0 for index in range(count)}, best=0)

    def after_draw(self, state):
        state["pairs"][0, -1] = state["by_label"]["web"] = state["by_index"]["0"] = 7
        state["late"], state["best"] = np.ones(len(state.tasks)), len(state.tasks) - 1

    def distribution(self, state):
        weights = np.ones(len(state.tasks))
        weights[state["best"]] = 2
        return weights


def test_a_users_own_state_is_moved_where_its_shape_shows_how():
    second, said = carried(mixed(Habits(), 1), CHANGED)
    state = second._state
    assert np.argwhere(state["pairs"]).tolist() == [[2, 1]]
    assert state["by_label"] == {"maths": 0, "wiki": 0, "web": 7}
    assert state["by_index"] == {"0": 0, "1": 0, "2": 7}
    assert "late" not in state
    assert "Unchanged, so check that it holds no task's index: best." in said


def test_a_users_state_that_does_not_fit_starts_afresh():
    _, said = carried(mixed(Habits(), 1), sy.Tasks.named(["web", "code"], unit="tokens"))
    assert "Habits starts afresh, because its saved state does not fit" in said
