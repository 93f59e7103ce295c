import numpy as np
import pytest

import syllabi as sy

TEN = sy.Tasks.ordered(range(10))
SOURCES = sy.Tasks.named(["web", "code", "maths"])


def by_step(tasks, syllabus, steps, seed=0):
    """The distribution before each of the first `steps` draws."""
    curriculum = sy.Curriculum(tasks, syllabus, seed)
    rows = []
    for _ in range(steps):
        rows.append(curriculum.probs())
        curriculum.sample()
    return np.array(rows)


class TestCompetence:
    @pytest.mark.parametrize(("power", "expected"), [(1, 0.2575), (2, 0.500075), (3, 0.629961)])
    def test_platanios_vectors(self, power, expected):
        shares = map(sy.Competence(100, "root", power=power).share, (0, 25, 100, 900))
        assert list(shares) == pytest.approx([0.01, expected, 1, 1], abs=1e-6)

    @pytest.mark.parametrize(
        ("pace", "expected"),
        [
            ("linear", 0.6),
            ("quadratic", 0.4),
            ("sqrt", 0.765685),
            ("exponential", 0.205354),
            ("log", 0.944555),
            ("step", 0.2),
        ],
    )
    def test_wu_vectors(self, pace, expected):
        shares = map(sy.Competence(100, pace, initial=0.2).share, (0, 50, 100, 10**9))
        assert list(shares) == pytest.approx([0.2, expected, 1, 1], abs=1e-6)

    def test_draws_evenly_from_a_growing_prefix(self):
        rows = by_step(TEN, sy.Competence(9, "linear", initial=0.1), 12)
        counts = [*range(1, 11), 10, 10]
        assert rows == pytest.approx(np.array([[1 / n] * n + [0] * (10 - n) for n in counts]))

    def test_hard_first_is_the_mirror_image(self):
        easy = by_step(TEN, sy.Competence(20), 21)
        assert (by_step(TEN, sy.Competence(20, order="hard-first"), 21) == easy[:, ::-1]).all()

    def test_random_order_keeps_the_pace_and_follows_the_seed(self):
        easy = by_step(TEN, sy.Competence(20), 21)
        runs = [by_step(TEN, sy.Competence(20, order="random"), 21, seed) for seed in range(3)]
        assert len({run.tobytes() for run in [easy, *runs]}) == 4
        for run in runs:
            assert (np.sort(run) == np.sort(easy)).all()
            assert (np.diff((run > 0).astype(int), axis=0) >= 0).all()

    def test_equally_hard_cells_of_a_grid_come_in_together(self):
        tasks = sy.Tasks.grid(a=range(3), b=range(5))
        first_step = (by_step(tasks, sy.Competence(15, "linear", initial=0), 16) > 0).argmax(axis=0)
        assert first_step.reshape(3, 5).tolist() == [
            [0, 2, 4, 6, 9],
            [4, 6, 9, 11, 13],
            [9, 11, 13, 14, 15],
        ]

    def test_explains_itself(self):
        assert sy.Curriculum(TEN, sy.Competence(500, initial=0.3)).explain() == (
            "Drawing evenly from 3 of 10 tasks at step 0; all will be in use by step 500."
        )


class TestFixed:
    @pytest.mark.parametrize("weights", [[3, 0, 1], np.array([3, 0, 1]), {"maths": 1, "web": 3}])
    def test_constant_weights(self, weights):
        assert by_step(SOURCES, sy.Fixed(weights), 2).tolist() == [[0.75, 0, 0.25]] * 2

    def test_shares_are_interpolated_and_the_ends_hold(self):
        syllabus = sy.Fixed([{"web": 100}, {"code": 1}, {"maths": 1}], steps=[1, 5, 6])
        web, code, maths = by_step(SOURCES, syllabus, 8).T.tolist()
        assert web == [1, 1, 0.75, 0.5, 0.25, 0, 0, 0]
        assert code == [0, 0, 0.25, 0.5, 0.75, 1, 0, 0]
        assert maths == [0, 0, 0, 0, 0, 0, 1, 1]

    def test_tasks_may_be_named_by_their_text(self):
        assert by_step(TEN, sy.Fixed({"7": 1}), 1)[0, 7] == 1
        assert by_step(sy.Tasks.grid(a=[1, 2], b=[1, 2]), sy.Fixed({"a=2, b=1": 1}), 1)[0, 2] == 1

    @pytest.mark.parametrize(
        ("weights", "message"), [([1, 2], "2 weights for 3"), ({"math": 1}, "Did you mean 'maths'")]
    )
    def test_weights_must_fit_the_tasks(self, weights, message):
        with pytest.raises(sy.InputError, match=message):
            sy.Curriculum(SOURCES, sy.Fixed(weights))

    def test_later_changes_to_the_weights_do_not_reach_it(self):
        weights = {"web": 1}
        syllabus = sy.Fixed(weights)
        weights["code"] = 1
        assert syllabus == sy.Fixed({"web": 1})
