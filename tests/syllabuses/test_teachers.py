from collections import Counter

import pytest

import syllabi as sy

TASKS = sy.Tasks.named(["a", "b", "c"])


def after(syllabus, *rounds, seed=0):
    """The curriculum after some rounds of scores. None leaves a task out of a round."""
    curriculum = sy.Curriculum(TASKS, syllabus, seed)
    for scores in rounds:
        given = zip(TASKS, scores, strict=True)
        curriculum.report({task: {"x": score} for task, score in given if score is not None})
    return curriculum


def teacher(name, **options):
    return sy.TeacherStudent("x", "higher", teacher=name, **options)


def progress(curriculum):
    return curriculum.state_dict()["state"]["values"]["$array"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"temperature": 4e-4, "epsilon": 0, "absolute": False}, [0.705385, 0.035119, 0.259496]),
        ({"temperature": 4e-4, "epsilon": 0}, [0.244728, 0.665241, 0.090031]),
        ({}, [1 / 30, 28 / 30, 1 / 30]),
    ],
)
def test_policy_vectors(options, expected):
    curriculum = after(teacher("online", **options), (0.5, 0.5, 0.5), (0.504, 0.492, 0.5))
    assert progress(curriculum) == pytest.approx([0.0004, -0.0008, 0])
    assert curriculum.probs() == pytest.approx(expected, abs=1e-6)


def test_the_online_teacher_smooths_changes():
    curriculum = after(teacher("online", alpha=0.5), (0, 0, 9), (4, 0, 9), (4, 4, 9))
    assert progress(curriculum) == [1, 2, 0]


def test_the_window_teachers_slope_vector():
    scores = [0.1, 0.2, None, 0.5, None, None, 0.5]
    curriculum = after(teacher("window"), *[(score, 0, 0) for score in scores])
    assert progress(curriculum)[0] == pytest.approx(0.069048, abs=1e-6)


def test_the_window_teacher_forgets_scores_outside_its_window():
    curriculum = after(teacher("window", window=3), *[(x, 0, 0) for x in (100, 1, 2, 3)])
    assert progress(curriculum)[0] == 1


def test_the_sampling_teacher_draws_evenly_from_recent_changes_for_each_task():
    rounds = [(x, x, 0) for x in (100, 0, 1, 3)]
    picks = Counter(
        tuple(progress(after(teacher("sampling", window=2), *rounds, seed=seed))[:2])
        for seed in range(200)
    )
    assert picks == pytest.approx({(1, 1): 50, (1, 2): 50, (2, 1): 50, (2, 2): 50}, abs=22)


@pytest.mark.parametrize("name", ["online", "window", "sampling"])
def test_steady_scores_are_not_progress(name):
    for rounds in range(8):
        curriculum = after(teacher(name), *[(0.1, 0.7, 123.4)] * rounds)
        assert curriculum.probs() == pytest.approx([1 / 3] * 3)


def test_error_softmax_vector():
    syllabus = sy.ErrorSoftmax("x", "lower", temperature=0.5)
    probs = after(syllabus, (9, 9, 0), (0.1, 0.5, 0.9)).probs()
    assert probs == pytest.approx([0.122271, 0.272118, 0.605611], abs=1e-6)


@pytest.mark.parametrize("scale", [1e-6, 1, 700])
def test_error_softmax_suits_any_scale_by_default(scale):
    best, _, worst = after(sy.ErrorSoftmax("x", "lower"), (0, 0.3 * scale, scale)).probs()
    assert worst / best == pytest.approx(7.389056)


@pytest.mark.parametrize("syllabus", [teacher("window"), sy.ErrorSoftmax("x", "lower")])
def test_a_task_with_no_scores_is_not_passed_over(syllabus):
    curriculum = after(syllabus, (1, 1, None), (1, 5, None))
    a, b, c = curriculum.probs()
    assert a < b == c
    assert "1 of the tasks still need scores" in curriculum.explain()
