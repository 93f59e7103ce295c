import tomllib

import pytest

import syllabi as sy
from syllabi.core.options import option_lines
from syllabi.syllabuses.catalogue import ALL_SYLLABUSES, SYLLABUSES, build

TASKS = sy.Tasks.grid(length=range(1, 5))
ERRORS = sy.Scoring("bit_errors", "lower", solved=0.2, gate=2)
ACCURACY = sy.Scoring("accuracy", "higher", gate=0.9)


def from_toml(name, text="", scoring=ERRORS):
    return build(name, tomllib.loads(text), tasks=TASKS, scoring=scoring)


@pytest.mark.parametrize("name", [name for name in SYLLABUSES if name != "fixed"])
def test_every_name_but_fixed_works_bare(name):
    assert type(from_toml(name)) is SYLLABUSES[name]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("Look_Back", "Min-Stay = 5", sy.LookBack(sy.AtMost("bit_errors", 2), min_stay=5)),
        ("naive", "ladder = [1, 4]", sy.Naive(sy.AtMost("bit_errors", 2), ladder=(1, 4))),
        ("exp3s", 'signal = "L2_gain"', sy.Exp3S("l2-gain")),
        ("teacher-student", "", sy.TeacherStudent("bit_errors", "lower")),
        ("error-softmax", 'metric = "f1"\nbetter = "higher"', sy.ErrorSoftmax("f1", "higher")),
        ("competence", "steps = 1e4", sy.Competence(10_000)),
        ("learnability", 'signal = "abs-advantage"', sy.Learnability("abs_advantage")),
        ("fixed", "weights = [1, 0, 0, 2]", sy.Fixed([1, 0, 0, 2])),
    ],
)
def test_options(name, text, expected):
    assert from_toml(name, text) == expected


@pytest.mark.parametrize(
    ("until", "expected"),
    [
        ("0.5", sy.AtLeast("accuracy", 0.5)),
        ("{patience = 3}", sy.AtLeast("accuracy", 0.9, patience=3)),
        ('{name = "at-most", metric = "loss", threshold = 1}', sy.AtMost("loss", 1)),
        ('{Name = "Plateau", min-delta = 0.1}', sy.Plateau("accuracy", "higher", min_delta=0.1)),
        ('{name = "after_steps", steps = 50}', sy.AfterSteps(50)),
        ('{name = "running", window = 5}', sy.Running(sy.AtLeast("accuracy", 0.9), 5)),
        (
            '{name = "running", gate = {name = "plateau", metric = "loss", better = "lower"}}',
            sy.Running(sy.Plateau("loss", "lower")),
        ),
        (
            '{name = "any", gates = [0.95, {name = "plateau"}]}',
            sy.AtLeast("accuracy", 0.95) | sy.Plateau("accuracy", "higher"),
        ),
        (
            '{name = "all", gates = [0.95, {name = "after-steps", steps = 9}]}',
            sy.AtLeast("accuracy", 0.95) & sy.AfterSteps(9),
        ),
    ],
)
def test_gates(until, expected):
    assert from_toml("naive", f"until = {until}", ACCURACY).until == expected


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("look-bak", "", "Did you mean 'look-back'"),
        ("look-back", "shar = 0.1", "Did you mean 'share'"),
        ("naive", "share = 0.1", "Unknown naive option 'share'"),
        ("uniform", "eta = 1", "takes no options"),
        ("naive", "min-stay = 1\nmin_stay = 2", "twice"),
        ("prediction-gain", 'eta = "fast"', "eta must be a finite number"),
        ("exp3s", "signal = 3", "Unknown value for signal in exp3s: 3"),
        ("naive", 'until = "plateau"', "or a table such as"),
        ("naive", "until = true", "or a table such as"),
        ("naive", 'until = {name = "platau"}', "Did you mean 'plateau'"),
        ("naive", 'until = {name = "after-steps"}', "needs the option 'steps'"),
        ("naive", 'until = {name = "any", gates = []}', "list of gates"),
        ("naive", 'until = {metric = "loss", threshold = 1}', "needs its direction"),
        ("naive", 'until = {name = "at-most", metric = "loss"}', "needs the option 'threshold'"),
        ("naive", 'until = {name = "at-least"}', "lower bit_errors is better"),
        ("error-softmax", 'better = "higher"', "lower bit_errors is better"),
        ("error-softmax", 'metric = "f1"', "needs the option 'better'"),
        ("naive", "ladder = [1, 5]", "Unknown task"),
        ("fixed", "", "needs the option 'weights'"),
        ("fixed", "weights = [1, 2]", "2 weights for 4 tasks"),
    ],
)
def test_mistakes_are_named(name, text, message):
    with pytest.raises(sy.InputError, match=message):
        from_toml(name, text)


@pytest.mark.parametrize("name", ALL_SYLLABUSES)
@pytest.mark.parametrize("value", ["", "x", True, -1, float("nan"), [[]], [{}], {"x": []}])
def test_a_value_of_the_wrong_type_is_never_a_crash(name, value):
    right = [("absolute", True), ("flip", True), ("metric", "x"), ("until", -1)]
    for option in option_lines(ALL_SYLLABUSES[name]):
        if (option, value) not in right:
            with pytest.raises(sy.InputError):
                build(name, {option: value}, tasks=TASKS, scoring=ERRORS)


def test_a_study_with_no_gate_must_give_one():
    scoring = sy.Scoring("loss", "lower")
    with pytest.raises(sy.InputError, match="needs the option 'until'"):
        from_toml("naive", scoring=scoring)
    assert from_toml("naive", "until = 0", scoring).until == sy.AtMost("loss", 0)


def test_the_printed_options_are_what_can_be_set():
    assert option_lines(sy.Uniform) == {}
    assert option_lines(sy.PredictionGain)["eta"] == "0.001  (the learning rate)"
    assert option_lines(sy.Auto)["goal"] == "unset  (what is to be learned: target, all)"
    assert list(option_lines(sy.LookBack)) == ["until", "share", "ladder", "min_stay"]
