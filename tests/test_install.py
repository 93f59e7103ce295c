"""The package works away from its checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

from manual import ROOT, script


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_file_of_the_package(wheel):
    files = [p for p in ROOT.glob("src/syllabi/**/*") if p.is_file() and p.suffix != ".pyc"]
    expected = {path.relative_to(ROOT / "src").as_posix() for path in files}
    assert "syllabi/study/config/presets/quickstart.toml" in expected
    assert expected <= set(zipfile.ZipFile(wheel).namelist())


@pytest.fixture(scope="module", params=["wheel", "git"])
def source(request, wheel):
    return wheel if request.param == "wheel" else f"git+{ROOT.as_uri()}"


@pytest.fixture(scope="module")
def installed(source, tmp_path_factory):
    """Runs a command where syllabi is freshly installed, with its dependencies borrowed."""
    folder = tmp_path_factory.mktemp("env")
    venv.create(folder)
    (packages,) = folder.glob("lib/python*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    env = os.environ | {"PATH": f"{folder / 'bin'}:{os.defpath}", "PYTHONPATH": ""}

    def run(*command, cwd=folder):
        result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return " ".join(result.stdout.split())

    alone = ["--no-deps", "--no-build-isolation", "--ignore-installed"]
    run("python", "-m", "pip", "install", *alone, source)
    assert Path(run("python", "-c", "import syllabi; print(syllabi.__file__)")).is_relative_to(
        folder
    )
    return run


@pytest.mark.slow
@pytest.mark.parametrize("guide", ["growing", "selection", "mixing", "ladders", "rl", "verdict"])
def test_an_install_runs_each_guides_program(installed, tmp_path, guide):
    program = script(ROOT / f"docs/guides/{guide}.md")
    assert "syllabi" in program
    (tmp_path / "guide.py").write_text(program, "utf-8")
    installed("python", "guide.py", cwd=tmp_path)


@pytest.mark.slow
def test_an_install_judges_a_script_and_then_its_logs(installed, tmp_path):
    example = shutil.copytree(ROOT / "examples/unchanged_script", tmp_path / "example")
    installed("syllabi", "run", "spirals.toml", "--no-report", cwd=example)
    arms = [f"{arm}=results/spirals/runs/{arm}/*/out" for arm in ("shuffle", "curriculum")]
    said = installed("syllabi", "report", *arms, "--metric", "eval_loss", cwd=example)
    assert '"curriculum"' in said and '"shuffle"' in said and "Provisional" not in said
    assert (example / "syllabi-report/report.html").exists()


@pytest.mark.slow
def test_an_install_runs_a_fair_study_of_grow(installed, tmp_path):
    example = shutil.copytree(ROOT / "examples/grow", tmp_path / "example")
    small = ["seeds=1", "tune.rate=0.004", "budgets.full=20", "budgets.grow=20"]
    installed("syllabi", "run", "length.toml", "--set", *small, cwd=example)
    assert "\ngrow,20,full,compute,1," in (example / "results/length/budgets.csv").read_text()


@pytest.mark.slow
def test_an_install_runs_the_papers_six_syllabuses(installed, tmp_path):
    small = ["--set", "seeds=1", "training.compute=10000"]
    installed("syllabi", "run", "small-repeat-copy", *small, cwd=tmp_path)
    assert "prediction-gain" in (tmp_path / "results/small-repeat-copy/report.html").read_text()


@pytest.mark.slow
def test_a_plain_install_runs_the_quickstart_to_a_verdict(source, tmp_path):
    venv.create(tmp_path / "env", with_pip=True)
    install = [tmp_path / "env/bin/pip", "install", "-c", ROOT / "constraints.txt", source]
    subprocess.run(install, check=True, cwd=tmp_path)
    subprocess.run([tmp_path / "env/bin/syllabi", "run", "first-verdict"], check=True, cwd=tmp_path)
    verdict = (tmp_path / "results/first-verdict/summary.md").read_text()
    assert "beat the baseline" in verdict
