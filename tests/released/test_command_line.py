"""Every released command, flag, preset and study-file key is still accepted.

choices.txt is what `syllabi list` printed in the first release, in the form that `choices` gives.
"""

import re
import runpy
import signal
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.filterwarnings("ignore:Cyclopts application invoked without tokens")

HERE = Path(__file__).parent
CHOICES = (HERE / "choices.txt").read_text().splitlines()
FLAGS = {
    "run": "out workers device scheduler set dry-run no-report checkpoint-every "
    "allow-student-change",
    "report": "out solved-below solved-above better baseline column",
    "status": "",
    "list": "",
    "init": "",
}
TABLES = [
    'problem={name="copy", max_length=3, bits=2}',
    'problem={name="repeat-copy", max_length=3, max_repeats=1, bits=2}',
    'problem={name="associative-recall", max_items=4, bits=2}',
    'problem={name="addition", max_digits=3}',
    'learner={name="lstm", layers=1, units=4}',
    'learner={name="gru", layers=1, units=4}',
    'learner={name="transformer", layers=1, units=8, heads=2}',
]


@pytest.fixture
def syllabi(monkeypatch, capsys, tmp_path):
    """`python -m syllabi` in this process, giving its status and all that it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")
    handlers = {stop: signal.getsignal(stop) for stop in (signal.SIGINT, signal.SIGTERM)}

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["syllabi", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            runpy.run_module("syllabi", run_name="__main__")
        return stopped.value.code, "".join(capsys.readouterr())

    yield run
    for stop, handler in handlers.items():
        signal.signal(stop, handler)


@pytest.fixture
def accepts(syllabi):
    """Whether a study passes every check. Its folder is taken, which is the last thing checked."""
    Path("curves.csv").touch()
    return lambda *study: "to overwrite" in syllabi("run", *study, "--out", ".")[1]


def choices(listing):
    """The output of `syllabi list` as `name` and `name: option = default`, without its prose."""
    for line in listing.splitlines():
        if heading := re.match(r"  (\S+)", line):
            yield (name := heading[1])
        elif option := re.match(r" {6}(\w+ = .*?)(  \(.*)?$", line):
            yield f"{name}: {option[1]}"


@pytest.mark.parametrize("command", FLAGS)
def test_each_command_keeps_its_flags(syllabi, command):
    status, text = syllabi(command, "--help")
    assert status == 0 and f"syllabi {command}" in text
    assert set(FLAGS[command].split()) <= set(re.findall(r"--([a-z-]+)", text))


def test_a_run_keeps_its_defaults(syllabi):
    assert {"auto", "60"} <= set(re.findall(r"\[default: (\w+)", syllabi("run", "--help")[1]))


def test_each_choice_keeps_its_options_and_their_defaults(syllabi):
    assert set(CHOICES) - set(choices(syllabi("list")[1])) == set()


@pytest.mark.parametrize("preset", [n for n in CHOICES if re.match("paper-|small-|quickstart", n)])
def test_each_preset_is_accepted_and_can_be_copied(syllabi, accepts, preset):
    assert accepts(preset)
    assert syllabi("init", preset)[0] == 0 and accepts(f"{preset}.toml")


@pytest.mark.parametrize("table", TABLES)
def test_a_study_with_every_key_is_accepted(accepts, table):
    assert accepts(HERE / "user_files/every-key.toml", "--set", table)


@pytest.mark.parametrize("change", ["absent=1", "problem.absent=1", "syllabuses=absent"])
def test_a_study_with_an_unknown_key_is_not(accepts, change):
    assert not accepts(HERE / "user_files/every-key.toml", "--set", change)
