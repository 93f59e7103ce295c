"""A script that is stopped is run again, whatever its status, and its attempts are kept apart."""

import os
import shutil
import signal
import sys

import psutil
import pytest

from studies import (
    TOY,
    has_ended,
    logs,
    start,
    syllabi,
    wait_until,
    write_command_study,
    write_study,
)
from syllabi.runlog.records import RunName
from syllabi.study.running.progress import RunProgress, cut_short

FAULTY = "runs/fast/seed-1"


def arguments(study):
    return "run", study, "--out", study.parent / "out", "--workers", 1, "--no-report"


def start_until_the_fault(study):
    """The driver, the worker and the script. Any later attempt will go well."""
    process, output = start(*arguments(study)), study.parent / "out" / FAULTY / "output.txt"
    wait_until(lambda: output.exists() and "pid" in output.read_text())
    study.with_name("mended").touch()
    script = psutil.Process(int(output.read_text().split()[-1]))
    return process, {"script": script, "worker": script.parent(), "driver": process}


def last_steps(study):
    return [events[-1]["step"] for events in logs(study.parent / "out").values()]


@pytest.mark.parametrize(
    ("signalled", "seeds"),
    [
        ("script worker driver", "[1]"),
        ("driver script", "[1]"),
        ("worker script", "[1]"),
        ("script", "2"),  # which only the other runs' length can show
    ],
)
def test_a_script_that_answers_sigterm_with_0_is_run_again(tmp_path, signalled, seeds):
    study = write_command_study(tmp_path, "--fault=graceful", "--until=mended", seeds=seeds)
    process, by_name = start_until_the_fault(study)
    for name in signalled.split():
        by_name[name].send_signal(signal.SIGTERM)
    _, errors = process.communicate()
    assert process.returncode == (130 if "driver" in signalled else 0), errors
    if "driver" in signalled:
        assert syllabi(*arguments(study)).returncode == 0
    assert set(last_steps(study)) == {590}


@pytest.mark.slow
def test_a_lightning_script_that_a_scheduler_stops_is_run_again(tmp_path):
    pytest.importorskip("lightning")
    study = write_command_study(tmp_path, seeds="[1]", arms='["fast"]')
    study.write_text(study.read_text().replace('"-S", ', ""))
    shutil.copy(TOY.with_name("lightning_script.py"), tmp_path / "train.py")
    process, by_name = start_until_the_fault(study)
    for name in "script", "worker", "driver":
        by_name[name].send_signal(signal.SIGTERM)
    _, errors = process.communicate()
    assert process.returncode == 130, errors
    assert syllabi(*arguments(study)).returncode == 0
    assert last_steps(study) == [9]


def test_a_script_that_stops_early_of_its_own_accord_is_believed_the_second_time(tmp_path):
    study = write_command_study(tmp_path, "--fault=early")
    assert "It is made once more" in syllabi(*arguments(study)).stderr
    again = syllabi(*arguments(study))
    assert again.returncode == 0 and sorted(last_steps(study)) == [50, 590, 590, 590]
    assert [path.name for path in tmp_path.glob("out/runs/*/*/earlier*")] == ["earlier"]


@pytest.mark.parametrize(
    ("ends", "short"),
    [
        ([[4, 10], [5, 10]], [0, 2]),
        ([[4, 6, 6], [10, 10, 10]], [0]),
        ([[4], [10], [10]], [0]),
        ([[6, 6], [10, 10]], []),  # an arm of shorter runs
        ([[6, 7], [10, 10]], []),
        ([[4, 7, 9], [5, 9, 10]], []),  # early stopping
    ],
)
def test_only_a_run_that_stands_out_is_doubted(ends, short):
    runs = [
        RunProgress(RunName(str(arm), seed), "finished", step)
        for arm, steps in enumerate(ends)
        for seed, step in enumerate(steps)
    ]
    assert list(cut_short(runs)) == short


def test_an_arm_whose_trials_all_take_fewer_steps_is_not_doubted():
    runs = [
        RunProgress(RunName(arm, 0, 500, {"rate": rate}, trial=True), "finished", step)
        for arm, step in {"small batches": 976, "large batches": 488}.items()
        for rate in (0.1, 0.3, 1)
    ]
    assert not cut_short(runs)


def test_a_script_may_signal_its_own_group(tmp_path):
    (tmp_path / "train.sh").write_text(
        "trap '' TERM; printf 'step,loss\\n1,2\\n' > $1/a.csv; kill 0"
    )
    text = 'command = ["sh", "train.sh", "{out}", "{seed}"]\narms = ["a"]\nseeds = 1\n'
    study = write_study(tmp_path, text + 'scoring = { metric = "loss", better = "lower" }')
    assert syllabi(*arguments(study)).returncode == 0
    assert not list(tmp_path.glob("out/runs/*/*/earlier"))


def test_a_dead_workers_script_is_ended(tmp_path):
    study = write_command_study(tmp_path, "--fault=orphan", "--until=mended", seeds=[1])
    process, by_name = start_until_the_fault(study)
    by_name["worker"].kill()
    process.communicate()
    assert process.returncode == 0 and has_ended(by_name["script"].pid)


@pytest.mark.skipif(sys.platform == "win32", reason="uses SIGSTOP")
def test_an_orphan_cannot_write_into_the_next_attempt(tmp_path):
    study = write_command_study(tmp_path, "--fault=orphan", "--until=mended", seeds=[1])
    process, by_name = start_until_the_fault(study)
    try:
        for stop in signal.SIGSTOP, signal.SIGKILL:  # so that neither sees the other go
            for name in "driver", "worker":
                os.kill(by_name[name].pid, stop)
        process.wait()
        assert syllabi(*arguments(study)).returncode == 0
        assert not has_ended(by_name["script"].pid)
    finally:
        (tmp_path / "released").touch()
    wait_until(lambda: has_ended(by_name["script"].pid))
    process.communicate()
    assert (tmp_path / "out" / FAULTY / "out/metrics.csv").read_text().count("\n") == 61
