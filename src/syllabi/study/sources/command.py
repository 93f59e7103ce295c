"""A command line that trains a model, to be run for each arm and seed."""

import ast
import contextlib
import json
import os
import re
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from syllabi.core.errors import InputError, listing, unknown
from syllabi.study.sources.user_student import MAX_BYTES
from syllabi.study.storage.fingerprint import fingerprint_file, hashed

_EXAMPLE = '["python", "train.py", "--sampler", "{arm}", "--seed", "{seed}", "--out", "{out}"]'
_PURPOSES = {
    "arm": "so every arm would be the same. Put it where the script takes the choice to compare",
    "seed": "so every run of an arm would be the same. Put it where the script takes its seed",
    "out": "so its logs would not be found. Put it where the script takes its output folder",
}
# Other braces, such as JSON's and those of ${NAME}, are left alone. {{name}} gives {name}.
_PLACEHOLDER = re.compile(r"\{(\{[A-Za-z_]\w*\})\}|(?<!\$)\{([A-Za-z_]\w*)\}")
_SHELL_WORDS = ("|", "||", "&&", ">", ">>", "<", "2>&1")
_CODE_SUFFIXES = (".py", ".sh", ".jl", ".r", ".toml", ".yaml", ".yml", ".json", ".gin", ".cfg")


@dataclass(frozen=True)
class Command:
    """`arms` gives the words that each label puts for {arm}. The command runs in `home`.

    `files` has the scripts and configurations that it names, as they were when the study began.
    """

    words: tuple[str, ...]
    arms: dict[str, tuple[str, ...]]
    home: Path
    files: dict[str, bytes]

    @classmethod
    def parse(cls, words: object, arms: object, home: Path) -> Self:
        """From a study file's `command` and `arms`. Nothing is run."""
        command = cls(_command_words(words), _arms(arms), home.resolve(), {})
        used = {name.lower() for word in command.words for _, name in _PLACEHOLDER.findall(word)}
        if strange := sorted(used - {"", *_PURPOSES}):
            error = unknown("placeholder in command:", strange[0], _PURPOSES)
            raise InputError(f"{error} To pass the braces on, double them.")
        for name, purpose in _PURPOSES.items():
            if name not in used and (name != "arm" or len(command.arms) > 1):
                raise InputError(f"command has no {{{name}}}, {purpose}, as in {_EXAMPLE}.")
        return replace(command, files=command._named_files())

    def line(self, label: str, seed: int | str, out: Path | str) -> list[str]:
        """The words of one run."""
        arm, line = self.arms[label], list[str]()
        values = {"arm": " ".join(arm), "seed": str(seed), "out": str(out)}
        for word in self.words:
            filled = _PLACEHOLDER.sub(lambda found: found[1] or values[found[2].lower()], word)
            line += arm if word.lower() == "{arm}" else [filled]
        return line

    def describe_arm(self, label: str) -> dict[str, Any]:
        """What sets an arm apart, as JSON types."""
        return {"arm": list(self.arms[label])}

    @property
    def fingerprint(self) -> dict[str, str]:
        """A digest of each file."""
        return {name: _digest(name, content) for name, content in self.files.items()}

    def working_folder(self, scratch: Path | None) -> Path:
        """Where to run on this machine: at home, or else among copies of the files."""
        missing = [name for name in self.files if not (self.home / name).is_file()]
        if scratch and (missing or not self.home.is_dir()):
            (copies := scratch / "home").mkdir(exist_ok=True)
            for name, content in self.files.items():
                if (copy := (copies / name).resolve()).is_relative_to(copies.resolve()):
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    copy.write_bytes(content)
                    copy.chmod(0o700)
            return copies
        for name, digest in self.fingerprint.items():
            if name in missing or _digest(name, (self.home / name).read_bytes()) != digest:
                raise InputError(
                    f"{self.home / name} is not as it was when the study started, so this run was "
                    "not made. Put it back, or run the study again with --allow-student-change."
                )
        return self.home

    def _named_files(self) -> dict[str, bytes]:
        words = (word for label in self.arms for word in self.line(label, "{seed}", "{out}"))
        files = {}
        for name in dict.fromkeys(word.rpartition("=")[2] for word in words):
            path = self.home / name
            is_code = path.suffix.lower() in _CODE_SUFFIXES and os.path.isfile(path)
            if is_code and path.stat().st_size <= MAX_BYTES:
                files[name] = path.read_bytes()
        return files


def find_program(command: Command, scratch: str | None) -> None:
    """Runs on a worker, and refuses a command that could not start there."""
    folder = command.working_folder(Path(scratch) if scratch else None)
    for label in command.arms:
        program, *arguments = command.line(label, 0, "out") or [""]
        if not shutil.which(folder / program if os.path.dirname(program) else program):
            raise InputError(
                f"The command's first word, {program!r}, is not a program that can be run in "
                f"{folder}. There is no shell, so give each word apart, as in {_EXAMPLE}."
            )
        for script in arguments[:1]:
            if script.endswith(".py") and script[0] != "-" and not (folder / script).is_file():
                raise unknown("script", str(folder / script), sorted(folder.glob("*.py")))


def _command_words(given: object) -> tuple[str, ...]:
    if isinstance(given, str):
        example = _EXAMPLE
        with contextlib.suppress(ValueError):
            example = json.dumps(shlex.split(given), ensure_ascii=False)
        raise InputError(f"command must be a list, since no shell reads it. Write {example}.")
    words = _words(given, "command")
    if operators := [word for word in words if word in _SHELL_WORDS]:
        raise InputError(
            f"command has {listing(map(repr, operators))}, and no shell reads it. Put those steps "
            "in a script. What a run prints is kept in its output.txt."
        )
    return words


def _arms(given: object) -> dict[str, tuple[str, ...]]:
    if isinstance(given, Mapping) and given:
        listed = {k: v if isinstance(v, list) else [v] for k, v in given.items()}
        return {label: _words(words, f"arms.{label}") for label, words in listed.items()}
    if not isinstance(given, list) or not given:
        raise InputError('A command needs arms to compare, as in arms = ["shuffle", "curriculum"].')
    labels = _words(given, "arms")
    if repeated := {label for label in labels if labels.count(label) > 1}:
        raise InputError(f"arms repeats {listing(sorted(repeated))}. List each once.")
    return {label: (label,) for label in labels}


def _words(given: object, key: str) -> tuple[str, ...]:
    if not isinstance(given, list) or any(
        type(word) not in (str, int, float) or "\0" in str(word) for word in given
    ):
        raise InputError(f"{key} must be a list of words in quotes; got {given!r:.60}.")
    return tuple(map(str, given))


def _digest(name: str, content: bytes) -> str:
    if name.endswith(".py"):
        with contextlib.suppress(SyntaxError, ValueError):  # it may be for a newer Python
            return str(fingerprint_file(ast.parse(content)))
    return hashed(content)
