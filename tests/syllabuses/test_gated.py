import numpy as np
import pytest

import syllabi as sy

GATE = sy.AtMost("error", 1)
LEVELS = sy.Tasks.ordered("abcde"[i] for i in range(5))
REPEAT_COPY = sy.Tasks.grid(length=range(1, 14), repeats=range(1, 14))


def score(curriculum, *errors):
    """Report each error as one round, and return the rung after each."""
    rungs = []
    for error in errors:
        curriculum.report({task: {"error": error} for task in curriculum.to_evaluate()})
        rungs.append(curriculum.stage.rung)
    return rungs


def train(curriculum, *losses):
    """Observe each loss on a new draw, and return the rung after each."""
    rungs = []
    for loss in losses:
        curriculum.observe(curriculum.sample(), loss=loss)
        rungs.append(curriculum.stage.rung)
    return rungs


def climbed(tasks, **options):
    curriculum = sy.Curriculum(tasks, sy.Naive(sy.AfterSteps(1), **options))
    visited = [curriculum.sample().task for _ in range(curriculum.stage.rungs)]
    if tasks.kind != "grid":
        return visited
    return [tuple(task.values()) if len(task) > 1 else task["n"] for task in visited]


class TestLadders:
    def test_the_papers_three(self):
        assert climbed(sy.Tasks.grid(n=range(1, 33))) == [1, 2, 4, 8, 16, 32]
        assert climbed(sy.Tasks.grid(n=range(2, 13))) == [2, 4, 8, 12]
        assert climbed(REPEAT_COPY) == [
            *[(1, 1), (1, 2), (2, 2), (2, 4), (4, 4)],
            *[(4, 8), (8, 8), (8, 13), (13, 13)],
        ]

    @pytest.mark.parametrize(
        ("values", "expected"),
        [
            (range(5), [0, 1, 2, 4]),
            ([2, 5, 8, 11], [2, 5, 8, 11]),
            ([10, 15, 20, 30, 40], [10, 20, 40]),
            ([8, 4, 2, 1], [8, 4, 2, 1]),
            ([0.1, 0.2, 0.3, 0.4], [0.1, 0.2, 0.3, 0.4]),
        ],
    )
    def test_only_rising_whole_numbers_double_and_by_no_more_than_they_must(self, values, expected):
        assert climbed(sy.Tasks.grid(n=values)) == expected

    def test_a_finished_axis_gives_up_its_turn(self):
        tasks = sy.Tasks.grid(a=range(1, 9), b=["x", "y"])
        assert climbed(tasks) == [(1, "x"), (1, "y"), (2, "y"), (4, "y"), (8, "y")]

    def test_an_ordered_list_goes_one_at_a_time_unless_told_to_double(self):
        assert climbed(sy.Tasks.ordered([1, 2, 3, 4])) == [1, 2, 3, 4]
        assert climbed(LEVELS, ladder="doubling") == ["a", "b", "d", "e"]

    def test_a_grid_can_go_one_at_a_time(self):
        tasks = sy.Tasks.grid(a=range(1, 5), b=range(1, 3))
        assert climbed(tasks, ladder="One_at_a_time") == [(1, 1), (1, 2), (2, 2), (3, 2), (4, 2)]

    def test_a_given_list(self):
        ladder = [{"repeats": 1, "length": 3}, [5, 2], REPEAT_COPY.target]
        assert climbed(REPEAT_COPY, ladder=ladder) == [(3, 1), (5, 2), (13, 13)]
        assert climbed(sy.Tasks.grid(n=range(9)), ladder=np.array([3, 8])) == [3, 8]
        assert climbed(LEVELS, ladder=["b", "e"]) == ["b", "e"]

    @pytest.mark.parametrize(
        ("ladder", "message"),
        [([(1, 14)], "Unknown task"), ([3], "Unknown task"), ([(1, 1), (1, 1)], "repeats a task")],
    )
    def test_a_wrong_list_is_refused_at_the_start(self, ladder, message):
        with pytest.raises(sy.InputError, match=message):
            sy.Curriculum(REPEAT_COPY, sy.Naive(GATE, ladder=ladder))


class TestDistributions:
    @pytest.mark.parametrize(
        ("syllabus", "on_first_rung", "on_third_rung"),
        [
            (sy.TargetOnly(), [0, 0, 0, 0, 1], [0, 0, 0, 0, 1]),
            (sy.Uniform(), [0.2] * 5, [0.2] * 5),
            (sy.Naive(GATE), [1, 0, 0, 0, 0], [0, 0, 1, 0, 0]),
            (sy.LookBack(GATE), [1, 0, 0, 0, 0], [0.05, 0.05, 0.9, 0, 0]),
            (sy.LookBackAndForward(GATE), [0.84] + [0.04] * 4, [0.04, 0.04, 0.84, 0.04, 0.04]),
            (sy.BabySteps(GATE), [1, 0, 0, 0, 0], [1 / 3, 1 / 3, 1 / 3, 0, 0]),
        ],
    )
    def test_on_a_list(self, syllabus, on_first_rung, on_third_rung):
        curriculum = sy.Curriculum(LEVELS, syllabus)
        assert curriculum.probs() == pytest.approx(on_first_rung)
        for _ in range(2):
            curriculum.report({task: {"error": 0} for task in LEVELS})
        assert curriculum.probs() == pytest.approx(on_third_rung)

    def test_earlier_on_a_grid_means_no_harder_on_any_axis(self):
        curriculum = sy.Curriculum(REPEAT_COPY, sy.LookBack(GATE))
        score(curriculum, 0, 0, 0)
        expected = np.zeros((13, 13))
        expected[:2, :4] = 0.1 / 7
        expected[1, 3] = 0.9
        assert curriculum.probs() == pytest.approx(expected.ravel())

    def test_looking_forward_covers_every_task_and_not_just_the_rungs(self):
        probs = sy.Curriculum(REPEAT_COPY, sy.LookBackAndForward(GATE)).probs()
        assert probs == pytest.approx([0.8 + 0.2 / 169] + [0.2 / 169] * 168)

    def test_baby_steps_with_doubling_is_even_up_to_a_ceiling(self):
        tasks = sy.Tasks.grid(n=range(1, 9))
        curriculum = sy.Curriculum(tasks, sy.BabySteps(GATE, ladder="doubling"))
        score(curriculum, 0, 0)
        assert curriculum.probs() == pytest.approx([0.25] * 4 + [0] * 4)


def naive(gate, **options):
    return sy.Curriculum(LEVELS, sy.Naive(gate, **options))


class TestGates:
    def test_a_threshold_includes_its_value_and_never_moves_down(self):
        assert score(naive(GATE), 1.01, 1, 50, 0) == [0, 1, 1, 2]
        assert score(naive(sy.AtLeast("error", 1)), 0.99, 1, 0, 50) == [0, 1, 1, 2]

    def test_patience_counts_passes_in_a_row_on_each_rung(self):
        gate = sy.AtMost("error", 1, patience=2)
        assert score(naive(gate), 0, 5, 0, 0, 0, 0) == [0, 0, 0, 1, 1, 2]

    def test_a_plateau_ignores_gains_within_min_delta(self):
        gate = sy.Plateau("error", "lower", patience=2, min_delta=0.5)
        assert score(naive(gate), 9, 9, 8, 7.9, 7.6, 20, 19) == [0, 0, 0, 0, 1, 1, 1]

    def test_a_step_count_needs_no_feedback(self):
        curriculum = naive(sy.AfterSteps(2))
        assert not any(curriculum.needs)
        assert "".join(curriculum.sample().task for _ in range(12)) == "aabbccddeeee"

    def test_a_minimum_stay_holds_back_an_open_gate(self):
        curriculum = naive(GATE, min_stay=3)
        assert score(curriculum, 0) == [0]
        assert "waiting for a minimum stay of 3 steps (0 so far)" in curriculum.explain()
        assert train(curriculum, 0, 0, 0, 0, 0, 0) == [0, 0, 1, 1, 1, 1]

    def test_either_gate(self):
        curriculum = naive(GATE | sy.AfterSteps(3))
        assert score(curriculum, 0) + train(curriculum, 0, 0, 0) == [1, 1, 1, 2]

    def test_both_gates_each_hear_their_own_source(self):
        curriculum = naive(GATE & sy.Running(sy.AtMost("loss", 1), window=1))
        assert curriculum.needs == sy.Needs(training=("loss",), validation=("error",))
        assert train(curriculum, 0, 5) + score(curriculum, 0) + train(curriculum, 0) == [0, 0, 0, 1]

    def test_a_running_gate_judges_the_mean_of_each_window(self):
        curriculum = naive(sy.Running(sy.AtMost("loss", 1), window=3))
        assert curriculum.to_evaluate() == []
        assert train(curriculum, 0, 0, 4, 2, 1, 0, 0, 0, 0) == [0, 0, 0, 0, 0, 1, 1, 1, 2]

    def test_a_running_metric_that_sits_on_the_threshold_passes(self):
        assert train(naive(sy.Running(sy.AtLeast("loss", 0.1), window=10)), *[0.1] * 10)[-1] == 1

    def test_a_running_gate_ignores_the_tasks_mixed_in(self):
        syllabus = sy.LookBackAndForward(sy.Running(sy.AtMost("loss", 1), window=1), share=0.9)
        curriculum = sy.Curriculum(LEVELS, syllabus)
        for _ in range(100):
            draw = curriculum.sample()
            curriculum.observe(draw, loss=5 if draw.task == "a" else 0)
        assert curriculum.stage.rung == 0

    def test_a_running_gate_ignores_draws_made_on_an_earlier_rung(self):
        syllabus = sy.LookBackAndForward(sy.Running(sy.AtMost("loss", 1), window=1), share=0.9)
        curriculum = sy.Curriculum(LEVELS, syllabus)
        early = [curriculum.sample() for _ in range(100)]
        assert {draw.task for draw in early} == set(LEVELS)
        for draw in early:
            curriculum.observe(draw, loss=0)
        assert curriculum.stage.rung == 1

    def test_the_last_rung_asks_for_nothing(self):
        curriculum = naive(GATE)
        assert score(curriculum, *[0] * 6) == [1, 2, 3, 4, 4, 4]
        assert curriculum.stage == sy.Stage(rung=4, rungs=5, task_index=4)
        assert curriculum.to_evaluate() == []
        assert curriculum.explain() == "On rung 5 of 5 (e), the last."


class TestKnownFailures:
    def test_each_rung_needs_a_score_of_its_own(self):
        curriculum = naive(GATE)
        for _ in range(3):
            curriculum.report({"a": {"error": 0}})
        assert curriculum.stage.rung == 1

    def test_one_round_gives_at_most_one_promotion(self):
        curriculum = naive(GATE)
        curriculum.report({task: {"error": 0} for task in LEVELS})
        assert train(curriculum, 0, 0) == [1, 1]

    def test_the_stage_holds_when_every_rollout_fails(self):
        curriculum = naive(sy.Running(sy.AtLeast("reward", 0.7), window=5))
        for _ in range(52):
            curriculum.observe(curriculum.sample(), reward=0)
        assert curriculum.explain() == (
            "On rung 1 of 5 (a), waiting for reward at least 0.7 (last score 0) as a mean of "
            "5 training batches, with 2 gathered for the next mean."
        )

    def test_explain_names_the_blocking_condition_and_the_last_value(self):
        curriculum = naive(GATE & sy.AfterSteps(2))
        assert "error at most 1 (no score yet) and 2 steps on this rung" in curriculum.explain()
        train(curriculum, 0, 0)
        score(curriculum, 3.5)
        assert curriculum.explain() == (
            "On rung 1 of 5 (a), waiting for error at most 1 (last score 3.5)."
        )
