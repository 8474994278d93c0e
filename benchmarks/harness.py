"""What every table shares: its registry, a folder to work in, commands, training, the peers and steps that resume."""

import hashlib
import inspect
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import launcher
from benchmarks.corpora import Corpora
from maskgan_tf import files

ROOT = Path(__file__).parent.parent

Row = dict[str, str]  # Cells by their column's title.


@dataclass(frozen=True)
class Table:
    """`minutes` is about how long it takes on one core, if no other table has trained its models yet."""

    measure: Callable[["Work"], Iterable[Row]]
    minutes: int

    @property
    def method(self) -> str:
        return inspect.cleandoc(self.measure.__doc__ or "")


TABLES: dict[str, Table] = {}


def table(minutes: int) -> Callable:
    """Registers a function that yields rows. Its name is the table's, and its docstring is the manual's method."""

    def register(measure: Callable) -> Callable:
        TABLES[measure.__name__] = Table(measure, minutes)
        return measure

    return register


class Cost(NamedTuple):
    """Of a whole command."""

    seconds: float
    peak_gb: float

    @property
    def minutes(self) -> str:
        return f"{self.seconds / 60:.1f}"


class Trained(NamedTuple):
    path: Path
    cost: Cost


class Work:
    """The folder in which tables keep their models and their finished steps, so that they share them and resume."""

    def __init__(self, folder: Path, corpora: Corpora, peer_python: str) -> None:
        self.folder = folder
        self.corpora = corpora
        self.peer_python = peer_python
        self.peer_versions = ""

    def path(self, name: str) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def write_lines(self, name: str, lines: Iterable[str]) -> Path:
        self.path(name).write_text("".join(f"{line}\n" for line in lines), "utf-8")
        return self.path(name)

    def once(self, name: str, step: Callable[[], Any]) -> Any:
        """The step's result, as JSON gives it back. A step that has finished before is not taken again."""
        path = self.path(f"steps/{name}.json")
        if not path.exists():
            store(path, step())
        return json.loads(path.read_text("utf-8"))

    def train(self, name: str, *flags: object) -> Trained:
        """Runs `bin/train`. After an interruption it begins again, so that the cost is that of a whole run."""
        run = self.path(f"runs/{name}")

        def afresh() -> Cost:
            shutil.rmtree(run, ignore_errors=True)
            return maskgan("train", f"--base_directory={run}", *flags)

        return Trained(run, Cost(*self.once(f"train-{name}", afresh)))

    def peer(self, job: str, *arguments: object, is_timed: bool = False) -> Any:
        """Calls a function of `benchmarks.peers`. Its answer is kept, unless it `is_timed` in turns with ours."""
        request = json.dumps([job, *arguments])

        def ask() -> Any:
            command = [self.peer_python, "-m", "benchmarks.peers"]
            answer = subprocess.run(command, input=request, stdout=subprocess.PIPE, text=True, check=True, cwd=ROOT)
            return json.loads(answer.stdout.splitlines()[-1])

        answer = ask() if is_timed else self.once(f"{job}-{hashlib.sha256(request.encode()).hexdigest()[:16]}", ask)
        self.peer_versions = answer["versions"]
        return answer["result"]


def store(path: Path, value: object) -> None:
    files.write_text(path, json.dumps(value, default=float))


def command(*words: object, output: Path | None = None) -> Cost:
    """Runs a program to its end. What it prints goes to `output`, or else beside the progress."""
    with tempfile.NamedTemporaryFile() as report, open(output or os.dup(sys.stderr.fileno()), "wb") as printed:
        launched = [sys.executable, "-I", launcher.__file__, report.name, *map(str, words)]
        subprocess.run(launched, stdout=printed, cwd=ROOT, check=True)
        return Cost(*json.load(report))


def maskgan(*arguments: object, output: Path | None = None) -> Cost:
    return command(sys.executable, "-m", "maskgan_tf", *arguments, output=output)


def percent(share: float, digits: int = 1) -> str:
    return f"{100 * share:.{digits}f}%"


def share_of(truths: Iterable[object]) -> float:
    return statistics.fmean(map(bool, truths))
