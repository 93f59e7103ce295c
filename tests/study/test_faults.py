"""Whatever befalls a study, the same command carries on and ends with the same results."""

import os
import resource
import shutil
import signal

import psutil
import pytest
import torch

from studies import curves, has_ended, logs, start, syllabi, wait_until
from syllabi.study.running.progress import read_status

FIRST_RUN = "runs/look-back-and-forward/seed-0"


def arguments(study, out):
    return "run", study, "--out", out, "--workers", 1, "--checkpoint-every", 0.05, "--no-report"


def start_until_midway(study, out):
    process = start(*arguments(study, out))
    wait_until(lambda: any(p.stem >= "checkpoint-000004" for p in out.glob(f"{FIRST_RUN}/ch*.pt")))
    return process, psutil.Process(process.pid).children(recursive=True)


def carries_on(study, out, undisturbed, from_start=False):
    assert not all(run.settled for run in read_status(out)[0])
    result = syllabi(*arguments(study, out))
    assert result.returncode == 0, result.stderr
    assert (out / FIRST_RUN / "log.jsonl").read_text().count('"start"') == 1 + from_start
    return logs(out) == logs(undisturbed)


@pytest.fixture(scope="module")
def interrupted(study, tmp_path_factory):
    out = tmp_path_factory.mktemp("interrupted")
    process, _ = start_until_midway(study, out)
    process.send_signal(signal.SIGINT)
    _, errors = process.communicate()
    assert process.returncode == 130 and "Traceback" not in errors
    return out


@pytest.fixture
def copy(interrupted, tmp_path):
    return shutil.copytree(interrupted, tmp_path / "out")


@pytest.mark.slow
def test_two_workers_give_the_same_errors_as_one(study, undisturbed, tmp_path):
    assert syllabi("run", study, "--out", tmp_path, "--workers", 2).returncode == 0
    assert curves(tmp_path) == curves(undisturbed)


def test_ctrl_c(study, undisturbed, copy):
    assert carries_on(study, copy, undisturbed)


@pytest.mark.slow
@pytest.mark.parametrize(("stop", "status"), [(signal.SIGTERM, 130), (signal.SIGKILL, -9)])
def test_a_signal_leaves_no_worker_behind(study, undisturbed, tmp_path, stop, status):
    process, workers = start_until_midway(study, tmp_path)
    process.send_signal(stop)
    process.communicate()
    assert process.returncode == status and workers
    wait_until(lambda: all(has_ended(worker.pid) for worker in workers), seconds=30)
    assert carries_on(study, tmp_path, undisturbed)


@pytest.mark.slow
def test_a_dead_worker_is_replaced_while_a_second_driver_is_refused(study, undisturbed, tmp_path):
    process, (worker,) = start_until_midway(study, tmp_path)
    wait_until(lambda: '"evaluation"' in (tmp_path / FIRST_RUN / "log.jsonl").read_text())
    worker.suspend()  # at once, since a quick machine ends the run before its pace is published
    wait_until(lambda: any(run.pace and run.rung for run in read_status(tmp_path)[0]))
    second = syllabi(*arguments(study, tmp_path))
    status = syllabi("status", tmp_path)
    worker.kill()
    process.communicate()
    assert second.returncode == 2 and "Another process is running" in second.stderr
    assert "1 running, 1 waiting; about" in status.stdout and "/3" in status.stdout
    assert process.returncode == 0
    assert logs(tmp_path) == logs(undisturbed)


def test_a_disk_that_takes_no_more(study, undisturbed, copy):
    def limit_files():
        size = min(path.stat().st_size for path in copy.glob(f"{FIRST_RUN}/ch*.pt")) // 2
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    result = syllabi(*arguments(study, copy), preexec_fn=limit_files, env=environment)
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert "run the same command again" in result.stderr
    assert carries_on(study, copy, undisturbed)


def test_a_torn_log_line(study, undisturbed, copy):
    log = copy / FIRST_RUN / "log.jsonl"
    log.write_bytes(log.read_bytes()[:-40])
    assert carries_on(study, copy, undisturbed)


@pytest.mark.slow
def test_one_flipped_bit_in_the_latest_checkpoint(study, undisturbed, copy):
    latest = max(copy.glob(f"{FIRST_RUN}/ch*.pt"))
    weights = torch.load(latest, weights_only=True)["student"]["model"]["core.weight_hh_l0"]
    content = bytearray(latest.read_bytes())
    content[content.index(weights.numpy().tobytes()) + 3] ^= 0x80
    latest.write_bytes(content)
    assert carries_on(study, copy, undisturbed)


def test_checkpoints_run_no_code(study, undisturbed, copy):
    witness = copy / "witness"

    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(witness),)

    for path in copy.glob(f"{FIRST_RUN}/ch*.pt"):
        torch.save(MakesAFolder(), path)
    assert carries_on(study, copy, undisturbed, from_start=True)
    assert not witness.exists()
