"""The package works away from its checkout."""

import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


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


@pytest.mark.slow
@pytest.mark.parametrize("route", ["wheel", "git"])
def test_a_plain_install_runs_the_quickstart_to_its_report(wheel, tmp_path, route):
    venv.create(tmp_path / "env", with_pip=True)
    source = wheel if route == "wheel" else f"git+{ROOT.as_uri()}"
    install = [tmp_path / "env/bin/pip", "install", "-c", ROOT / "constraints.txt", source]
    subprocess.run(install, check=True, cwd=tmp_path)
    subprocess.run([tmp_path / "env/bin/syllabi", "run", "quickstart"], check=True, cwd=tmp_path)
    assert "look-back-and-forward" in (tmp_path / "results/quickstart/report.html").read_text()
