"""Fills in the reference from what the code declares. `make reference` runs it.

A page asks for a part with a comment, such as `<!-- generated: catalogue selectors -->`, and the
part is written after it as plain Markdown, so that it can be read on a Git host. As an MkDocs hook,
this puts each name's whole docstring in the place of its summary. The build fails if a page is out
of date, or a public name is on no page.
"""

import dataclasses
import inspect
import io
import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import griffe
from mkdocs.exceptions import PluginError
from rich.console import Console

import syllabi
import syllabi.report
from syllabi.benchmarks.learners import LEARNERS
from syllabi.benchmarks.problems import PROBLEMS
from syllabi.cli import app
from syllabi.core.options import Options, declared, option_lines
from syllabi.selectors.catalogue import SELECTORS
from syllabi.study.config.study import TABLES
from syllabi.study.config.study_file import PRESETS
from syllabi.syllabuses.catalogue import ALL_SYLLABUSES

CHOICES = {
    "syllabuses": ALL_SYLLABUSES,
    "selectors": SELECTORS,
    "problems": PROBLEMS,
    "learners": LEARNERS,
    "tables": {f"[{name}]": kind for name, kind in TABLES.items()},
}
PUBLIC = {f"syllabi.{name}": getattr(syllabi, name) for name in syllabi.__all__} | {
    f"syllabi.report.{name}": getattr(syllabi.report, name)
    for name in syllabi.report.__all__
    if name not in syllabi.__all__
}
CALLED_BY_HOSTS = re.compile(r".*\.(Recorder|\w+Trainer|\w+Callback)")  # their methods are hooks

_PART = re.compile(
    r"^(<!-- generated: (\w+) ?([^\n]*) -->)\n(?:\n(?:(?!<!--)[^\n]*\n)*?<!-- end -->\n)?", re.M
)
_SUMMARY = re.compile(r'^### \w+\n\n<a id="([\w.]+)"></a>.*\n\n(?:.+\n)+', re.M)


def filled(markdown: str) -> str:
    """A page with each part that it asks for."""
    parts = {part.__name__: part for part in (names, adapters, catalogue, keys, commands, presets)}

    def part(asked: re.Match[str]) -> str:
        blocks = filter(None, parts[asked[2]](*asked[3].split()))
        return "\n\n".join([asked[1], *blocks, "<!-- end -->\n"])

    return _PART.sub(part, markdown)


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    if filled(markdown) != markdown:
        raise PluginError(f"{page.file.src_uri} is out of date. Run: make reference")
    return _SUMMARY.sub(lambda summary: _docstring(summary[1]), markdown)


def on_post_build(config: Any) -> None:
    inventory = config.plugins["mkdocstrings"].handlers.inventory
    documented = {path.rpartition(".")[2] for path in inventory}
    if missing := [path for path in PUBLIC if path.rpartition(".")[2] not in documented]:
        raise PluginError(f"No page has {missing}. Add their package to a `generated: names`.")


def names(*packages: str) -> Iterator[str]:
    """The docstring and the options of each public name that these packages define."""
    prefixes = tuple(f"syllabi.{package}" for package in packages)
    for prefix in prefixes:
        for path, thing in PUBLIC.items():
            if next((p for p in prefixes if thing.__module__.startswith(p)), None) != prefix:
                continue
            yield _summary(path)
            if _is_rule(thing):
                yield _options(thing)


def adapters(*modules: str) -> Iterator[str]:
    """Each adapter's public names. They are read, not imported, as the hosts are slow to load."""
    seen = {thing.__name__ for thing in PUBLIC.values()}
    for module in modules:
        yield f"## `syllabi.adapters.{module}`"
        for name in map(str, _source()[f"adapters.{module}"].exports):
            if name in seen:
                yield f"It offers `{name}` too."
            else:
                yield _summary(f"syllabi.adapters.{module}.{name}")
            seen.add(name)


def catalogue(choices: str) -> Iterator[str]:
    """A row for each rule, with its name in study files and a link to its class."""
    yield _table(
        ["In study files", "In Python", "What it does"],
        (
            [f"`{name}`", f"[`{kind.__name__}`](#syllabi.{kind.__name__})", _first_line(kind)]
            for name, kind in CHOICES[choices].items()
        ),
    )


def keys(choices: str) -> Iterator[str]:
    """The keys of each table, problem or learner of a study file."""
    for name, kind in CHOICES[choices].items():
        yield from (f"### `{name}`", inspect.cleandoc(kind.__doc__ or ""), _options(kind))


def commands() -> Iterator[str]:
    """Each command's own help."""
    for name in (name for name in app if not name.startswith("-")):
        text = io.StringIO()
        app.help_print([name], console=Console(file=text, width=84, color_system=None))
        yield f"## syllabi {name}\n\n```text\n{text.getvalue().strip()}\n```"


def presets() -> Iterator[str]:
    """Each preset, with the comment that heads its file."""
    heads = {name: path.read_text("utf-8").partition("\n")[0] for name, path in PRESETS.items()}
    yield _table(["Preset", "What it is"], ([f"`{name}`", heads[name][2:]] for name in heads))


@cache
def _source() -> Any:
    return griffe.load("syllabi", allow_inspection=False)


def _is_rule(thing: object) -> bool:
    is_declared = isinstance(thing, type) and issubclass(thing, Options)
    return is_declared and thing.__module__.startswith(("syllabi.syl", "syllabi.sel"))


def _summary(path: str) -> str:
    """A name's heading, anchor, arguments and first paragraph."""
    name, source = path.rpartition(".")[2], _source()[path.removeprefix("syllabi.")]
    shown = [x for x in source.parameters if x.name != "self" and not x.name.startswith("_")]
    arguments: list[str] = []
    for each in shown:
        if stars := {"variadic positional": "*", "variadic keyword": "**"}.get(each.kind.value):
            arguments.append(stars + each.name)
            continue
        if each.kind.value == "keyword-only" and not any(x[0] == "*" for x in arguments):
            arguments.append("*")
        arguments.append(each.name + ("" if each.default is None else f"={each.default}"))
    is_called = arguments and not _is_rule(PUBLIC.get(path))
    call = f"{name}({', '.join(arguments)})" if is_called else path
    about = source.docstring.value.partition("\n\n")[0]
    return f'### {name}\n\n<a id="{path}"></a>`{call}`\n\n{about}'


def _docstring(path: str) -> str:
    if _is_rule(PUBLIC.get(path)) or CALLED_BY_HOSTS.fullmatch(path):
        return f"::: {path}\n    options:\n      members: false\n"
    inherits = path.endswith("CurriculumVectorEnv")
    return f"::: {path}\n" + "    options:\n      inherited_members: true\n" * inherits


def _first_line(kind: type) -> str:
    return inspect.cleandoc(kind.__doc__ or "").partition("\n")[0]


def _options(kind: type) -> str:
    rows = []
    for name, line in option_lines(kind).items() if dataclasses.is_dataclass(kind) else ():
        default, _, about = line.removesuffix(")").partition("  (")
        option = declared(kind)[name].option
        limits = {"at least": option.at_least, "above": option.above, "at most": option.at_most}
        bounds = [f"{word} {limit:,}" for word, limit in limits.items() if limit is not None]
        rows.append([f"`{name}`", default, about + f" ({', '.join(bounds)})" * bool(bounds)])
    return _table(["Option", "Default", "Meaning"], rows) if rows else ""


def _table(headings: list[str], rows: Iterable[list[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


if __name__ == "__main__":
    for page in Path(__file__).parents[1].glob("reference/*.md"):
        page.write_text(filled(page.read_text("utf-8")), "utf-8")
