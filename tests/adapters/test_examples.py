"""The PyTorch and Lightning examples. Each other example is tested with its host."""

import socket

import pytest
import torch

from adapters.listening import example
from adapters.loader_helpers import run_twice


def test_the_loop_learns_and_resumes_to_the_same_weights(tmp_path, capsys):
    main, whole, resumed = example("pytorch_loop").main, tmp_path / "whole", tmp_path / "resumed"
    main([f"--out={whole}"])
    assert capsys.readouterr().out.endswith("the last.\nAccuracy on 32 bits: 100%\n")
    main([f"--out={resumed}", "--steps=50"])
    main([f"--out={resumed}", "--resume"])
    assert capsys.readouterr().out.count("step 25:") == 1
    first, second = (torch.load(folder / "checkpoint.pt") for folder in (whole, resumed))
    assert first["loader"] == second["loader"]
    torch.testing.assert_close(first["model"], second["model"], rtol=0, atol=0)


@pytest.mark.slow
def test_the_loop_runs_as_two_ranks(tmp_path, capfd):
    # The store that torchrun gives its workers, but bound to loopback only.
    listener = socket.create_server(("127.0.0.1", 0))
    host, port = listener.getsockname()
    store = torch.distributed.TCPStore(
        host, port, is_master=True, master_listen_fd=listener.detach()
    )
    variables = {"MASTER_PORT": str(store.port), "TORCHELASTIC_USE_AGENT_STORE": "True"}
    run_twice(example("pytorch_loop").__file__, f"--out={tmp_path}", **variables)
    assert capfd.readouterr().out.count("Accuracy on 32 bits: 100%") == 1
    assert sum(torch.load(tmp_path / "checkpoint.pt")["loader"]["taken"]) == 200 * 2 * 32


@pytest.mark.filterwarnings("ignore:::lightning", "ignore:.*LeafSpec")
def test_the_lightning_module_learns_and_resumes_to_the_same_weights(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("PL_GLOBAL_SEED", "0")  # the example sets it, and it must not outlive us
    main, whole, resumed = example("lightning_module").main, tmp_path / "a", tmp_path / "b"
    main([f"--out={whole}"])
    assert capsys.readouterr().out.endswith("On rung 5 of 5 (16 to 32), the last.\n")
    main([f"--out={resumed}", "--epochs=1"])
    assert "waiting for accuracy" in capsys.readouterr().out
    main([f"--out={resumed}", "--resume"])
    first, second = (torch.load(folder / "checkpoints/last.ckpt") for folder in (whole, resumed))
    assert first["global_step"] == second["global_step"] == 225
    torch.testing.assert_close(first["state_dict"], second["state_dict"], rtol=0, atol=0)
