"""The examples in the README and the manual are real. `make docs` checks the manual's links."""

import re
import runpy
import shlex
import textwrap
import tomllib

import pytest

import syllabi as sy
from manual import BLOCK, PAGES, ROOT, blocks, script
from studies import TOY
from syllabi.benchmarks.benchmark import Benchmark
from syllabi.cli import app
from syllabi.study.config.plan import Plan
from syllabi.study.config.study import parse_study


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    assert pages, f"No page has a {language} block, so this test would check nothing."
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@pages_with("python")
def test_python_blocks_run_or_are_excerpts_of_examples(page, tmp_path, monkeypatch):
    for source, code in blocks(page, "python"):
        if source:
            example = (ROOT / source).read_text("utf-8")
            assert any(textwrap.indent(code, "    " * depth) in example for depth in range(4)), code
    monkeypatch.chdir(tmp_path)
    (tmp_path / "page.py").write_text(script(page), "utf-8")
    runpy.run_path(str(tmp_path / "page.py"), run_name="__main__")


@pages_with("toml")
def test_toml_blocks_are_valid_studies(page, tmp_path):
    (tmp_path / "my_model.py").write_text(TOY.read_text())
    for _, code in blocks(page, "toml"):
        document = tomllib.loads(code)
        if not document.keys() & {"student", "command"}:
            document.setdefault("problem", {"name": "copy", "max_length": 3})
        study = parse_study(document, page.stem, tmp_path)
        if isinstance(study.source, Benchmark):
            assert Plan(study).jobs


def test_the_commands_in_shell_blocks_are_understood():
    lines = [line for page in PAGES for _, code in blocks(page, "sh") for line in code.splitlines()]
    commands = [shlex.split(line, comments=True) for line in lines if line.startswith("syllabi ")]
    assert commands
    for _, *arguments in commands:
        app.parse_args(arguments, print_error=False, exit_on_error=False)


def test_the_readmes_links_lead_to_files():
    prose = BLOCK.sub("", (ROOT / "README.md").read_text("utf-8"))
    links = re.findall(r"\]\((?!https?:)([^)\s#]+)[^)\s]*\)", prose)
    assert links and [link for link in links if not (ROOT / link).exists()] == []


def test_pages_that_the_code_names_exist():
    files = [
        path
        for folder in ("src", "bench", "evidence", "examples")
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".py", ".toml", ".html")
    ]
    named = {
        page for file in files for page in re.findall(r"docs/\S+\.md", file.read_text("utf-8"))
    }
    assert named and [page for page in named if not (ROOT / page).exists()] == []


@pytest.mark.parametrize("first_seed", [0, 1000, 2000])
def test_the_quickstarts_table_follows_from_its_stored_curves(first_seed):
    summary = sy.analyse(ROOT / f"evidence/quickstart/seeds-from-{first_seed}").summary
    (row,) = (row for row in summary if row.axis == "compute" and row.syllabus != "uniform")
    cells = f"{row.speedup:.2f} ({row.speedup_low:.2f} to {row.speedup_high:.2f}) | {row.result}"
    assert cells in (ROOT / "docs/evidence/quickstart.md").read_text("utf-8")


def test_the_tutorials_loop_climbs_its_ladder(capsys):
    runpy.run_path(str(ROOT / "examples/minimal.py"))
    said = capsys.readouterr().out.splitlines()[0]
    assert f"prints `{said}`" in (ROOT / "docs/tutorial.md").read_text("utf-8")
