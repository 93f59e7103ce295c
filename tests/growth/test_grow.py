import json

import pytest
import torch

import syllabi as sy

ROWS = torch.arange(512).view(2, 256)
GATE = sy.AtMost("loss", 1.0)
SYLLABUSES = {
    "default": None,
    "none": sy.TargetOnly(),
    "uniform": sy.Uniform(),
    "naive": sy.Naive(GATE),
    "look back": sy.LookBack(GATE),
    "look back and forward": sy.LookBackAndForward(GATE),
    "prediction gain": sy.PredictionGain(),
    "auto": sy.Auto("loss", "lower"),
}


def lengths(grow, steps):
    found = []
    for _ in range(steps):
        found.append(grow(ROWS).shape[1])
        loss = 1 + 1 / grow.step + found[-1] / 1_000
        grow.observe(loss=loss, loss_after=loss - 0.01)
        if grow.step == 30:
            grow.curriculum.report({size: {"loss": 0} for size in grow.curriculum.to_evaluate()})
    return found


def test_the_default_starts_small_tries_full_size_at_once_and_then_climbs():
    found = lengths(sy.Grow("length", steps=100), 110)
    assert found == [16, 256, *[16] * 13, *[32] * 15, *[64] * 15, *[256] * 65]


@pytest.mark.parametrize("steps", range(1, 8))
def test_even_the_shortest_run_ends_at_full_size(steps):
    assert lengths(sy.Grow("length", steps), steps)[-1] == 256


@pytest.mark.parametrize("name", SYLLABUSES)
def test_any_syllabus_climbs_the_sizes_ends_at_full_size_and_resumes_exactly(name):
    whole, first, second = (sy.Grow("length", 100, syllabus=SYLLABUSES[name]) for _ in range(3))
    wanted, found = lengths(whole, 100), lengths(first, 37)
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert found + lengths(second, 63) == wanted
    assert second.state_dict() == whole.state_dict()
    assert set(wanted[85:]) == {256} and (len(set(wanted)) > 1) == (name != "none")


def test_a_function_of_your_own_is_given_each_size():
    grow = sy.Grow(lambda clips, samples: clips[:, :samples], 20, sizes=[50, 100, 200])
    assert lengths(grow, 20) == [50, 200, 50, 50, 50, *[100] * 4, *[200] * 11]


def test_it_says_what_size_it_is_at_and_what_that_has_saved():
    grow = sy.Grow("length", steps=100)
    assert "No step" in grow.explain()
    found = lengths(grow, 10)
    assert grow.figures() == {"grow/size": 1 / 16, "grow/mean_size": sum(found) / 2_560}
    assert "Step 10 of 100 is at 6% of full size" in grow.explain()
    assert "84% less work" in grow.explain()


def test_several_arguments_are_one_batch_and_one_step():
    grow, tokens = sy.Grow("length", steps=100), torch.arange(2 * 513).view(2, 513)
    inputs, targets = grow(tokens[:, :-1], tokens[:, 1:])
    assert inputs.shape == (32, 32) and torch.equal(targets, inputs + 1) and grow.step == 1


def test_it_moves_no_global_generator():
    before = torch.get_rng_state()
    lengths(sy.Grow("length", 50, syllabus=sy.Uniform()), 50)
    assert torch.equal(torch.get_rng_state(), before)


def test_a_state_of_another_run_is_refused_unless_that_is_asked_for():
    saved, longer = sy.Grow("length", 100), sy.Grow("length", 200)
    lengths(saved, 60)
    with pytest.raises(sy.InputError, match=r"over 100 steps.*strict=False"):
        longer.load_state_dict(saved.state_dict())
    with pytest.raises(sy.InputError, match="not a state of Grow"):
        longer.load_state_dict({"format": 1})
    with pytest.warns(UserWarning, match="Since this state was saved"):
        longer.load_state_dict(saved.state_dict(), strict=False)
    assert longer.step == 60 and min(lengths(longer, 3)) < 256


@pytest.mark.parametrize(
    ("use", "cure"),
    [
        (lambda: sy.Grow("lenght", 10), "Did you mean 'length'"),
        (lambda: sy.Grow("length", 0), "steps must be a whole number"),
        (lambda: sy.Grow("length")(ROWS), "Give it steps="),
        (lambda: sy.Grow(print, 10), "needs the sizes"),
        (lambda: sy.Grow("length", 10, sizes=[64, 32]), "that rise"),
        (lambda: sy.Grow("length", 10, sizes=64), "that rise"),
        (lambda: sy.Grow("length", 10, syllabus="auto"), "Syllabus object"),
        (lambda: sy.Grow(lambda batch, size: None, 10, sizes=[1, 2])(ROWS), "return the batch"),
    ],
)
def test_a_mistake_gets_its_cure(use, cure):
    with pytest.raises(sy.InputError, match=cure):
        use()
