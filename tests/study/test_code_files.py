"""A study watches all of the user's code that its runs execute, and no other."""

import json
import sys

import pytest

from studies import TOY, TOY_SCRIPT, outcomes, start, syllabi, wait_until, write_study
from syllabi.study.sources.code_files import gather

PROJECT = {
    "train.py": "import json, numpy, syllabi\ndef f():\n    from lib.models import Net",
    "lib/__init__.py": "",
    "lib/__main__.py": "from . import data",
    "lib/data.py": "import importlib\nimportlib.import_module('plugin')",
    "lib/models.py": "from .parts.layers import *",
    "lib/parts/layers.py": "from .. import models",
    "lib/unused.py": "",
    "plugin.py": "this is not Python",
    "tools/fit.py": "import near, packaged",
    "tools/near.py": "",
    "src/packaged.py": "",
    "far/away.py": "",
    "go.sh": 'python "train.py" --out results.json\n',
    "results.json": "{}",
    "config.yaml": "",
}
TRAIN = "train.py lib/__init__.py lib/models.py lib/parts/layers.py"


@pytest.mark.parametrize(
    ("words", "watched"),
    [
        (["python", "train.py", "--config=config.yaml"], f"{TRAIN} config.yaml"),
        (["python", "-m", "train"], TRAIN),
        (["torchrun", "-m", "lib"], "lib/__init__.py lib/__main__.py lib/data.py plugin.py"),
        (["python", "-c", "import train; train.f()"], TRAIN),
        (["bash", "-lc", "python -m train"], TRAIN),
        (["sh", "go.sh"], f"go.sh {TRAIN}"),
        (["python", "tools/fit.py"], "tools/fit.py tools/near.py src/packaged.py"),
        (["env", "PYTHONPATH=far", "python", "-m", "away"], "far/away.py"),
    ],
)
def test_a_commands_code_is_found(tmp_path, words, watched):
    for name, text in PROJECT.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert sorted(gather(tmp_path, words).contents) == sorted(watched.split())


def module_study(folder, *more):
    (folder / "train.py").write_text(f"import helper\n{TOY_SCRIPT.read_text()}")
    words = [sys.executable, "-S", "-m", "train", "{arm}", "--seed={seed}", "--out={out}", *more]
    scoring = 'scoring = { metric = "val_loss", better = "lower" }'
    return f'command = {json.dumps(words)}\narms = ["fast"]\n{scoring}'


def file_study(folder, name="model.py"):
    (folder / "model.py").write_text(f"import helper\n{TOY.read_text()}")
    return f'student = "{name}:Toy"\nsyllabuses = ["uniform"]\ntraining.steps = 2'


@pytest.mark.parametrize("text", [module_study, file_study, lambda to: file_study(to, "model")])
def test_an_edited_module_is_refused(tmp_path, text):
    (tmp_path / "helper.py").write_text("RATE = 1")
    study = write_study(tmp_path, f"seeds = 1\n{text(tmp_path)}")
    again = "run", study, "--no-report", "--workers", 1, "--device", "cpu"
    assert syllabi(*again, cwd=tmp_path).returncode == 0
    (tmp_path / "helper.py").write_text("RATE = 2")
    refused = syllabi(*again, cwd=tmp_path)
    assert refused.returncode == 2 and "code of helper.py has changed" in refused.stderr


def test_the_modules_of_a_class_given_from_python_are_watched(tmp_path, monkeypatch):
    from syllabi.study.sources.user_student import UserStudent

    for name in "by_name", "by_module", "within", "unused":
        (tmp_path / f"{name}.py").write_text("def f(): pass")
    monkeypatch.syspath_prepend(tmp_path)
    code = "import by_module, unused\nfrom by_name import f\nclass Model:\n"
    code += "    def train(self):\n        import within\n        f(), by_module.f()"
    exec(code, scope := {"__name__": "__main__"})
    watched = UserStudent.find(scope["Model"], {}, tmp_path).code
    assert sorted(watched) == ["Model", "by_module.py", "by_name.py", "within.py"]


def test_an_edit_while_the_study_runs_fails_the_runs_not_yet_begun(tmp_path):
    (tmp_path / "helper.py").write_text("RATE = 1")
    study = write_study(tmp_path, f"seeds = 3\n{module_study(tmp_path, '--fault=orphan')}")
    process = start("run", study, "--out", tmp_path / "out", "--no-report", "--workers", 1)
    wait_until(lambda: "pid" in "".join(p.read_text() for p in tmp_path.rglob("output.txt")))
    (tmp_path / "helper.py").write_text("RATE = 2")
    (tmp_path / "released").touch()
    _, errors = process.communicate()
    assert process.returncode == 1 and "helper.py is not as it was" in errors
    assert "fast/seed-2" not in outcomes(tmp_path / "out")
