"""`syllabi list` and `syllabi init`: what there is to choose from, and a file to start with."""

import inspect
import shlex
import textwrap
from collections.abc import Mapping
from pathlib import Path

from syllabi.core.errors import InputError, canonical

JOBS = """\
New here? `syllabi run first-verdict` ends in a verdict within a few minutes.

Five jobs, each with its guide in the manual's docs/guides:

1. Finish sooner: syllabi.Grow (growing.md), syllabi.AutoSelect (selection.md)
2. Mix sources: syllabi.Mixture (mixing.md)
3. Climb a ladder of tasks: syllabi.Curriculum (ladders.md, rl.md)
4. Get a verdict: syllabi report LOGS, syllabi run STUDY (verdict.md)
5. Reproduce the paper: syllabi run small-repeat-copy (paper.md)"""

_NAME_WIDTH = 28


def list_choices() -> None:
    """List the presets, syllabuses, selectors, problems and learners, with their options."""
    from syllabi.benchmarks.learners import LEARNERS
    from syllabi.benchmarks.problems import PROBLEMS
    from syllabi.core.options import option_lines
    from syllabi.selectors.catalogue import SELECTORS
    from syllabi.study.config.study import TABLES
    from syllabi.study.config.study_file import PRESETS
    from syllabi.syllabuses.catalogue import MIXTURES, SYLLABUSES

    print(f"{JOBS}\n\nPresets: studies to run as they are (jobs 4 and 5)")
    for name, path in PRESETS.items():
        _print_choice(name, path.read_text("utf-8").partition("\n")[0].removeprefix("# "), {})
    tables = {f"[{name}]": table for name, table in TABLES.items()}
    sections: dict[str, Mapping[str, type]]
    sections = {
        "Selectors: rules that choose among the rows of one data set (job 1)": SELECTORS,
        "Mixtures: rules that choose among sources (job 2)": MIXTURES,
        "Syllabuses: rules that choose among tasks (job 3)": SYLLABUSES,
        "Problems: what a study can train on (job 5)": PROBLEMS,
        "Learners: the networks for those problems (job 5)": LEARNERS,
        "Other tables of a study file (jobs 4 and 5)": tables,
    }
    for heading, choices in sections.items():
        print(f"\n{heading}")
        for name, kind in choices.items():
            summary = inspect.cleandoc(kind.__doc__ or "").partition("\n")[0]
            _print_choice(name, summary, option_lines(kind))


def init(name: str, /) -> None:
    """Write NAME.toml, a commented study file to start from.

    Parameters
    ----------
    name
        The new study's name. A preset's name gives a copy of that preset.
    """
    from syllabi.study.config.study_file import PRESETS

    path = Path(name if name.lower().endswith(".toml") else f"{name}.toml").expanduser()
    template = PRESETS.get(canonical(path.stem), Path(__file__).with_name("template.toml"))
    try:
        with path.open("xb") as file:
            file.write(template.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot create {path}: {error.strerror}. Choose another name.") from None
    print(f"Wrote {path}. Edit it, then run: syllabi run {shlex.quote(str(path))}")


def _print_choice(name: str, summary: str, options: Mapping[str, str]) -> None:
    head = f"  {name} ".ljust(_NAME_WIDTH)
    print(textwrap.fill(summary, 100, initial_indent=head, subsequent_indent=" " * _NAME_WIDTH))
    for option, default in options.items():
        print(f"      {option} = {default}")
