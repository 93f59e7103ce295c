import pytest

from studies import SMALL, TOY, write_study
from syllabi.cli import main
from syllabi.study.config.plan import Plan
from syllabi.study.config.study import DEFAULT_SYLLABUSES
from syllabi.study.config.study_file import PRESETS, load_study


def plan(name, *changes):
    return Plan(load_study(str(name), changes))


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + SMALL.encode(),
        SMALL.replace("\n", "\r\n").encode(),
        SMALL.replace("\n", "\r").encode(),
        SMALL.encode("utf-16"),
        ("# café\n" + SMALL).encode("cp1252"),
        SMALL.upper().encode(),
        SMALL.replace("-", "_").encode(),
        SMALL.replace("_", "-").encode(),
        SMALL.replace("look-back-and-forward", "LookBackAndForward").encode(),
        SMALL.replace("610", "6.1e2").encode(),
    ],
    ids=[
        "bom",
        "crlf",
        "cr",
        "utf16",
        "ansi",
        "upper",
        "underscores",
        "hyphens",
        "camel",
        "exponent",
    ],
)
def test_a_file_means_the_same_however_it_was_saved(tmp_path, content):
    clean = plan(write_study(tmp_path)).jobs
    (tmp_path / "small.toml").write_bytes(content)
    assert plan(tmp_path / "small.toml").jobs == clean


@pytest.mark.parametrize(
    ("preset", "steps", "tasks", "gate", "solved"),
    [
        ("paper-copy", 62_500, 32, 2, 0.4),
        ("paper-repeat-copy", 46_900, 169, 1, 0.2),
        ("paper-associative-recall", 156_250, 11, 1, 0.2),
    ],
)
def test_the_paper_presets_have_its_sizes(preset, steps, tasks, gate, solved):
    jobs = plan(preset).jobs
    job, source = jobs[0], jobs[0].source
    assert (len(jobs), len(source.abilities.tasks), job.training.steps) == (60, tasks, steps)
    assert (job.scoring.gate, job.scoring.solved, job.training.eval_every) == (gate, solved, 200)
    assert (source.learner.layers, source.learner.units) == (3, 256)
    assert (source.learning_rate, source.batch_size, source.clip_norm) == (0.001, 32, 50)
    assert source.problem == type(source.problem)()
    held_out = source.held_out
    assert (held_out.target, held_out.multi, held_out.generalisation) == (512, 1_024, 384)


def test_the_papers_presets_have_the_six_syllabuses():
    for name in PRESETS.keys() - {"first-verdict"}:
        extra = ["auto"] if name in ("quickstart", "small-ntm") else []
        assert plan(name).manifest["labels"] == [*DEFAULT_SYLLABUSES, *extra]


def test_an_edited_copy_of_a_preset_comes_before_the_preset(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "quickstart.toml").write_text(SMALL)
    assert load_study("quickstart").training.steps == 610


def test_set_changes_adds_and_removes_keys():
    changes = ["Training.Steps=50", "training.compute=", "syllabuses=none,Naive", "seeds=4,7"]
    study = load_study("Quickstart", [*changes, "learner.name=gru"]).describe()
    assert (study["training"]["steps"], study["training"]["compute"]) == (50, None)
    assert [entry["label"] for entry in study["syllabuses"]] == ["none", "naive"]
    assert (study["seeds"], study["learner"]["name"]) == ([4, 7], "gru")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("syllabuses=unifrom", "Did you mean 'uniform'?"),
        ("syllabuses=none,None", "Give one a label"),
        ("syllabuses=[]", "must be a list"),
        ('syllabuses=[{name="prediction-gain", etaa=1}]', "Did you mean 'eta'?"),
        ('syllabuses=[{name="prediction-gain", eta="big"}]', "eta must be"),
        ('syllabuses=[{name="none", label=3}]', "label must be"),
        ("problem.name=repeat-cop", "Did you mean 'repeat-copy'?"),
        ("problem.max_lenght=3", "Did you mean 'max_length'?"),
        ("problem.max_length=0", "problem: max_length must be a whole number, at least 1"),
        (
            "problem.max_length=2.5",
            "must be a whole number, at least 1 and at most 10,000; got 2.5",
        ),
        ("problem.bits=true", "must be a whole number"),
        ("problem=", "nothing to train"),
        ("learner.name=lstn", "Did you mean 'lstm'?"),
        ('learner={name="transformer", units=30}', "as 32 would"),
        ("learner={units=16384, layers=50}", "the limit is 64 GiB"),
        ("training.batch_size=100000000", "One batch would take"),
        ("training.steps=many", "training: steps must be a whole number"),
        ("training.learning_rate=nan", "finite"),
        ("trainig.steps=5", "Did you mean 'training'?"),
        ("steps=5", "belongs in [training]"),
        ("training=3", "must be a table"),
        ("seeds=0", "at least 1"),
        ("seeds=[1,1]", "repeats 1"),
        ("seeds=1000000000000000000000", "at most 100,000 runs"),
        ("scoring.better=up", "Unknown value for better in scoring: 'up'. Choose from: lower"),
        ("scoring.metric=3", "scoring: metric must be a name"),
        ("scoring.metric=success", "give both metric and better"),
        ('scoring={metric="bit_error", better="lower"}', "Did you mean 'bit_errors'?"),
        ("report.baseline=predictoin-gain", "Did you mean 'prediction-gain'?"),
        (f"student={TOY}:Toy", "takes the place of [problem], [learner]"),
        (f"syllabuses={','.join(['none'] * 201)}", "at most 200 syllabuses"),
        ("nonsense", "KEY=VALUE"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(tmp_path, capsys, change, message):
    out = tmp_path / "out"
    assert main(["run", str(write_study(tmp_path)), "--out", str(out), "--set", change]) == 2
    assert message in capsys.readouterr().err
    assert not out.exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"seeds = 3\nsyllabuses = [none]", "line 2"),
        (b"#" * (11 << 20), "over 10 MiB"),
        (b"[training]\neval-every = 1\neval_every = 2", "twice"),
        (b'student = "missing.py:Model"', "Unknown student file"),
        (b'student = "model.py"', "model.py:MyStudent"),
    ],
    ids=["syntax", "size", "twice", "no file", "no class"],
)
def test_a_bad_file_is_refused_with_its_fault(tmp_path, capsys, content, message):
    (tmp_path / "bad.toml").write_bytes(content)
    assert main(["run", str(tmp_path / "bad.toml")]) == 2
    assert message in capsys.readouterr().err
