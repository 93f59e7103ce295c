"""Studies on a real Dask cluster, all of it on 127.0.0.1."""

import os
import shutil
import signal
import socket
import urllib.request

import pytest
from distributed import Client, LocalCluster

import syllabi as sy
from studies import TOY, curves, logs, start, syllabi, wait_until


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
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_a_cluster_that_loses_a_worker_gives_the_local_curves(client, study, undisturbed, tmp_path):
    def holds_a_run():
        from syllabi.study.running import remote as worker

        return os.getpid() if worker._guests or worker._turn.locked() else None

    process = start(
        *("run", study, "--out", tmp_path, "--scheduler", client.scheduler.address),
        *("--checkpoint-every", 0.05, "--workers", 1),
    )
    wait_until(lambda: any(p.stem >= "checkpoint-000004" for p in tmp_path.glob("runs/*/*/ch*")))
    (victim,) = filter(None, client.run(holds_a_run).values())
    os.kill(victim, signal.SIGKILL)
    assert not (tmp_path / "curves.csv").exists()
    _, errors = process.communicate()
    assert process.returncode == 0, errors
    assert curves(tmp_path) == curves(undisturbed) and logs(tmp_path) == logs(undisturbed)
    assert all(log.read_text().count('"start"') == 1 for log in tmp_path.glob("runs/*/*/log*"))
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    assert client.dashboard_link.startswith("http://127.0.0.1:")
    assert direct.open(client.dashboard_link).status == 200


def test_a_students_file_travels_and_divergence_is_not_retried(client, tmp_path):
    # The file deletes itself when first run, so the other worker cannot have read it from disk.
    model = shutil.copy(TOY, tmp_path / "model.py")
    vanish = "\nimport pathlib\npathlib.Path(__file__).unlink(missing_ok=True)\n"
    model.write_text(model.read_text() + vanish)
    client.wait_for_workers(2)
    options = {"seeds": 2, "steps": 50, "eval_every": 10, "student_options": {"fault": "diverge"}}
    sy.compare(f"{model}:Toy", ["uniform"], scheduler=client, out=tmp_path / "out", **options)
    endings = [events[-1]["outcome"] for events in logs(tmp_path / "out").values()]
    assert endings == ["finished", "diverged"] and not model.exists()
    assert (tmp_path / "out/runs/uniform/seed-1/log.jsonl").read_text().count('"end"') == 1
    assert client.status == "running"


def test_a_scheduler_that_is_not_there_is_bad_input(study, tmp_path):
    with socket.socket() as never_listens:
        never_listens.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{never_listens.getsockname()[1]}"
        result = syllabi("run", study, "--out", tmp_path, "--scheduler", address)
    assert result.returncode == 2 and "Cannot reach a Dask scheduler" in result.stderr
