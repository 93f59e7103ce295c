"""One run that goes wrong neither hangs the study nor spoils the others."""

import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

import syllabi as sy
from studies import COMMAND, has_ended, outcomes, start, syllabi, troubled_study, wait_until
from syllabi.adapters.recording import Recorder
from syllabi.cli import main
from syllabi.runlog import files
from syllabi.study.workers.machine import cpu_quotas


def test_a_run_that_breaks_its_process_harms_no_later_one(tmp_path):
    result = syllabi(*troubled_study(tmp_path, "break_the_device", seeds=5))
    assert result.returncode == 1 and "device-side assert" not in result.stderr
    assert list(outcomes(tmp_path / "out").values()) == ["finished", "failed", *["finished"] * 3]


def test_status_shows_a_silent_run_and_a_deleted_run_is_made_again(tmp_path, capsys):
    def status():
        assert main(["status", str(tmp_path / "out")]) == 0
        return capsys.readouterr().out

    process = start(*troubled_study(tmp_path, "hang"))
    wait_until((tmp_path / "hanging").exists)
    wait_until(lambda: "uniform (seed 1) has been silent for" in status(), seconds=30)
    assert "1 finished" in status()
    shutil.rmtree(tmp_path / "out/runs/uniform/seed-0")
    assert "finished" not in status()
    (tmp_path / "released").touch()
    _, errors = process.communicate()
    assert process.returncode == 0, errors
    assert list(outcomes(tmp_path / "out").values()) == ["finished"] * 2


def test_a_run_that_stays_silent_fails_and_the_study_goes_on(tmp_path):
    result = syllabi(*troubled_study(tmp_path, "hang", seeds=3), "--max-silence", 4)
    assert result.returncode == 1 and "silent for over 4 seconds" in result.stderr
    assert list(outcomes(tmp_path / "out").values()) == ["finished", "failed", "finished"]
    assert has_ended(int((tmp_path / "hanging").read_text()))


@pytest.mark.parametrize("imported", ["numpy", "cyclopts", "syllabi.study", "psutil"])
@pytest.mark.parametrize("script", [False, True])
def test_ctrl_c_while_the_command_is_starting(study, tmp_path, imported, script):
    command = [shutil.which("syllabi", path=sys.exec_prefix + "/bin")] if script else COMMAND[1:]
    with subprocess.Popen(
        [sys.executable, "-X", "importtime", *command, "run", study, "--out", tmp_path],
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        assert any(f" {imported}" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130


def test_importing_the_library_leaves_ctrl_c_alone():
    code = "import signal as s; h = s.getsignal(2); import syllabi; assert s.getsignal(2) is h"
    subprocess.run([sys.executable, "-c", code, "syllabi"], check=True)


def test_status_of_a_recording(tmp_path, capsys):
    for seed in 0, 1:
        curriculum = sy.Curriculum(sy.Tasks.ordered(["a", "b"]), sy.Uniform(), seed=seed)
        recorder = Recorder(tmp_path, "mine", sy.Scoring("loss", "lower"))
        recorder.attach(curriculum)
        recorder.begin()
        for _ in range(7):
            recorder.trained([sy.Draw(0, "a", 0.5, 0)])
        recorder.evaluated({"b": {"loss": 0.25}})
        if seed == 0:
            recorder.finish()
    an_hour_ago = time.time() - 3_600
    os.utime(tmp_path / "runs/mine/seed-1/log.jsonl", (an_hour_ago, an_hour_ago))
    assert main(["status", str(tmp_path)]) == 0
    shown = " ".join(capsys.readouterr().out.split())
    assert "mine 0 finished 7 0.25 mine 1 silent for 60 min 7 0.25" in shown
    assert shown.endswith("2 runs: 1 finished, 1 unfinished")


@pytest.mark.parametrize(
    ("groups", "limits", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, [2]),
        ("0::/job/step", {"job/step/cpu.max": "max 100000", "job/cpu.max": "300000 100000"}, [3]),
        ("4:cpu,cpuacct:/docker/1\n3:memory:/", {"cpu/cpu.cfs_quota_us": "400000"}, [4]),
        ("4:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1"}, []),
    ],
)
def test_a_containers_quota_under_either_cgroup(tmp_path, groups, limits, cores):
    limits = {
        f"sys/fs/cgroup/{k}": v for k, v in {"cpu/cpu.cfs_period_us": "100000", **limits}.items()
    }
    for name, text in {"proc/self/cgroup": groups, **limits}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert list(cpu_quotas(tmp_path)) == cores


def test_on_windows_a_change_waits_for_a_reader(monkeypatch):
    refusals = [PermissionError(), PermissionError()]

    def change():
        if refusals:
            raise refusals.pop()

    monkeypatch.setattr(files.sys, "platform", "win32")
    files.patiently(change)
    assert not refusals
