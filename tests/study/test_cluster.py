"""Studies on a real Dask cluster, all of it on 127.0.0.1."""

import os
import random
import shutil
import signal
import socket
import threading
import time
import urllib.request
from pathlib import Path

import psutil
import pytest
from distributed import Client, LocalCluster

import syllabi as sy
from studies import (
    TOY,
    curves,
    has_ended,
    logs,
    outcomes,
    start,
    syllabi,
    troubled_study,
    wait_until,
    write_command_study,
    write_tuned,
)
from syllabi.cli import main
from syllabi.runlog.records import read_study
from syllabi.study.config.study_file import load_study
from syllabi.study.running.execution import Execution, Resources
from syllabi.study.workers import cluster


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            local_directory=tmp_path_factory.mktemp("dask"),
        ) as workers,
        Client(workers) as client,
    ):
        yield client


@pytest.mark.slow
def test_a_students_file_travels_and_divergence_is_not_retried(client, tmp_path):
    # The file deletes itself when first run, so the other worker cannot have read it from disk.
    model = shutil.copy(TOY, tmp_path / "model.py")
    vanish = "\nimport pathlib\npathlib.Path(__file__).unlink(missing_ok=True)\n"
    model.write_text(model.read_text() + vanish)
    client.wait_for_workers(2, timeout=60)
    options = {"seeds": 2, "steps": 50, "eval_every": 10, "student_options": {"fault": "diverge"}}
    sy.compare(f"{model}:Toy", ["uniform"], scheduler=client, out=tmp_path / "out", **options)
    endings = [events[-1]["outcome"] for events in logs(tmp_path / "out").values()]
    assert endings == ["finished", "diverged"] and not model.exists()
    assert (tmp_path / "out/runs/uniform/seed-1/log.jsonl").read_text().count('"end"') == 1
    assert client.status == "running"


def run_on(client, *arguments):
    client.wait_for_workers(2, timeout=60)
    return main([*map(str, arguments), "--scheduler", client.scheduler.address])


def children(client):
    return [c for pid in client.run(os.getpid).values() for c in psutil.Process(pid).children()]


def limit_memory(client, workers, paused):
    """Have Dask's own monitor pause these workers, or let them go on."""

    def change(dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = 1e-6 if paused else 0.8

    client.run(change, workers=workers)


def test_a_student_may_have_loader_workers(client, tmp_path):
    assert run_on(client, *troubled_study(tmp_path, "load_with_workers")) == 0
    wait_until(lambda: not children(client), seconds=10)


def test_a_run_that_breaks_its_process_harms_no_later_one(client, tmp_path):
    assert run_on(client, *troubled_study(tmp_path, "break_the_device", seeds=3)) == 1
    assert list(outcomes(tmp_path / "out").values()) == ["finished", "failed", "finished"]


def test_a_run_leaves_a_paused_worker_and_all_paused_is_an_error(
    client, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(cluster, "_LONGEST_PAUSE_SECONDS", 1)
    study = write_command_study(tmp_path, "--fault=hang", "--until=mended")
    arguments = "run", study, "--out", tmp_path / "out", "--workers", 1, "--no-report"
    output = tmp_path / "out/runs/fast/seed-1/output.txt"

    def pause_the_busy_worker():
        wait_until(lambda: output.exists() and "pids" in output.read_text())
        (tmp_path / "mended").touch()
        pids = client.run(os.getpid)
        limit_memory(client, [a for a in pids if psutil.Process(pids[a]).children()], True)

    threading.Thread(target=pause_the_busy_worker, daemon=True).start()
    try:
        assert run_on(client, *arguments) == 0
        assert list(outcomes(tmp_path / "out").values()) == ["finished"] * 4
        limit_memory(client, None, True)
        wait_until(lambda: {w["status"] for w in known(client)} == {"paused"})
        assert main([*map(str, arguments), "--scheduler", client.scheduler.address]) == 1
        assert "higher --memory-limit" in capsys.readouterr().err
    finally:
        limit_memory(client, None, False)
        wait_until(lambda: {w["status"] for w in known(client)} == {"running"})


def known(client):
    return client.scheduler_info()["workers"].values()


def test_a_commands_script_goes_out_and_its_files_come_back(client, tmp_path):
    (home := tmp_path / "home").mkdir()
    study = load_study(str(write_command_study(home, "--fault=large")))
    shutil.rmtree(home)  # as on a machine that shares no disk
    with Execution(study, Resources(scheduler=client)) as execution:
        assert all(run.settled for run in execution.run(tmp_path / "out", lambda runs: None))
    run = tmp_path / "out/runs/fast/seed-1"
    assert (run / "out/model/weights.bin").read_bytes() == random.Random(0).randbytes(2**20) * 17
    assert (run / "output.txt").read_text() == "training fast 1 \n"
    assert len(logs(tmp_path / "out")["runs/fast/seed-1/log.jsonl"]) == 62
    folders = [Path(worker["local_directory"]) for worker in known(client)]
    wait_until(lambda: not any(list(folder.glob("syllabi-*")) for folder in folders), seconds=10)


def test_results_arrive_though_the_client_is_starved_of_cpu(client):
    def starve():
        if not answers and time.monotonic() < deadline:
            time.sleep(0.3)
            client.loop.call_later(0.0005, starve)

    answers, pool = [], cluster.ClusterPool(client, cluster.Setup(1, "os"))
    wait_until(lambda: pool.workers(1))
    (worker,) = pool.workers(1)
    worker.call(int)
    deadline = time.monotonic() + 60
    client.loop.add_callback(starve)
    answers.append(worker.call(abs, -1))
    pool.close()
    assert answers == [1] and time.monotonic() < deadline


def test_a_tuned_study_makes_its_choices(client, tmp_path):
    study, changes = write_tuned(tmp_path), ["--set", "budgets=100", "seeds=1"]
    assert run_on(client, "run", study, "--out", tmp_path / "out", "--no-report", *changes) == 0
    assert list(read_study(tmp_path / "out").choices.values()) == [{"rate": 0.1}] * 2


@pytest.mark.slow
def test_no_command_outlives_a_killed_driver(client, tmp_path):
    study = write_command_study(tmp_path, "--fault=hang")
    output = tmp_path / "out/runs/fast/seed-1/output.txt"
    process = start(
        "run", study, "--out", tmp_path / "out", "--scheduler", client.scheduler.address
    )
    wait_until(lambda: output.exists() and "pids" in output.read_text())
    process.kill()
    process.communicate()
    pids = list(map(int, output.read_text().split()[-2:]))
    wait_until(lambda: all(map(has_ended, pids)) and not children(client), seconds=30)


@pytest.mark.slow
def test_a_scheduler_that_is_not_there_is_bad_input(study, tmp_path):
    with socket.socket() as never_listens:
        never_listens.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{never_listens.getsockname()[1]}"
        result = syllabi("run", study, "--out", tmp_path, "--scheduler", address)
    assert result.returncode == 2 and "Cannot reach a Dask scheduler" in result.stderr


# Last, since on a busy machine Dask may never replace the worker that this kills.
@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_the_local_curves(client, study, undisturbed, tmp_path):
    process = start(
        *("run", study, "--out", tmp_path, "--scheduler", client.scheduler.address),
        *("--checkpoint-every", 0.05, "--workers", 1),
    )
    wait_until(lambda: any(p.stem >= "checkpoint-000004" for p in tmp_path.glob("runs/*/*/ch*")))
    (victim,) = (pid for pid in client.run(os.getpid).values() if psutil.Process(pid).children())
    (child,) = psutil.Process(victim).children()
    os.kill(victim, signal.SIGKILL)
    assert not (tmp_path / "curves.csv").exists()
    _, errors = process.communicate()
    assert process.returncode == 0, errors
    assert has_ended(child.pid)
    assert curves(tmp_path) == curves(undisturbed) and logs(tmp_path) == logs(undisturbed)
    assert all(log.read_text().count('"start"') == 1 for log in tmp_path.glob("runs/*/*/log*"))
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    assert client.dashboard_link.startswith("http://127.0.0.1:")
    assert direct.open(client.dashboard_link).status == 200
