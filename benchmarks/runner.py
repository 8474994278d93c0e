"""Measures the tables of docs/results.md, and writes them there. With no corpora it lists them.

A table that has been measured for this state of the package is not measured again, unless you delete the work folder.
"""

import argparse
import importlib
import json
import multiprocessing
import os
import pkgutil
import platform
import re
import subprocess
import sys
import time
from pathlib import Path

from benchmarks import pages, tables
from benchmarks.corpora import Corpora, MissingError
from benchmarks.harness import ROOT, TABLES, Work, store
from maskgan_tf import progress


def register_tables() -> None:
    progress.import_tensorflow()
    for module in pkgutil.iter_modules(tables.__path__):
        importlib.import_module(f"{tables.__name__}.{module.name}")


def git(*arguments: str) -> str:
    return subprocess.run(["git", *arguments], cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def machine() -> str:
    from maskgan_tf.training.runtime.hardware import has_fast_bfloat16

    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    processor = name[1] if name else platform.machine()
    return f"{cores} core{'s' * (cores != 1)} of {processor}{' with bfloat16' * has_fast_bfloat16()}"


def measure(name: str, work: Work, commit: str) -> None:
    """Runs in a process of its own, which gives back the memory of its models when it ends."""
    register_tables()
    try:
        rows = list(TABLES[name].measure(work))
    except MissingError as error:
        sys.exit(str(error))
    origin = "; ".join(filter(None, [f"Commit {commit}", machine(), work.peer_versions]))
    store(work.path(f"tables/{name}.json"), {"rows": rows, "origin": f"{origin}."})


def run(names: list[str], work: Work, commit: str) -> list[str]:
    """Returns the tables that failed."""
    failed = []
    for name in names:
        path = work.path(f"tables/{name}.json")
        if not path.exists():
            print(f"Measuring {name}, which takes about {TABLES[name].minutes} minutes.", flush=True)
            began = time.monotonic()
            process = multiprocessing.get_context("spawn").Process(target=measure, args=(name, work, commit))
            process.start()
            process.join()
            print(f"That took {(time.monotonic() - began) / 60:.1f} minutes.", flush=True)
        if path.exists():
            measured = json.loads(path.read_text("utf-8"))
            pages.write(name, measured["rows"], TABLES[name].method, measured["origin"])
            print(pages.markdown(measured["rows"]), flush=True)
        else:
            failed.append(name)
    return failed


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("tables", nargs="*", help="The tables to measure; by default all of them.")
    parser.add_argument("--corpora", type=Path, help="The folder that holds the corpora, at any depth.")
    parser.add_argument("--work", type=Path, help="The folder for models and finished steps; by default in runs/.")
    parser.add_argument("--peer_python", default=sys.executable, help="A Python that has torch and transformers.")
    parser.add_argument("--cores", type=int, default=1, help="How many cores to use, on Linux.")
    options = parser.parse_args(argv)
    register_tables()
    if unknown := [name for name in options.tables if name not in TABLES]:
        parser.error(f"There is no table {unknown[0]}. The tables are {', '.join(TABLES)}.")
    names = options.tables or list(pages.blocks(pages.RESULTS))
    if options.corpora is None:
        print(*(f"{name:20}{TABLES[name].minutes:4} minutes" for name in names), sep="\n")
        print("To measure them, name the folder of the corpora: make results CORPORA=FOLDER")
        return
    if git("status", "--porcelain", "maskgan_tf"):
        sys.exit("A table names the commit that it measured, so commit your changes to maskgan_tf/ first.")
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.cores])
    folder = options.work or ROOT / "runs/results" / git("rev-parse", "--short", "HEAD:maskgan_tf")
    work = Work(folder.resolve(), Corpora(options.corpora.expanduser().resolve()), options.peer_python)
    if failed := run(names, work, git("rev-parse", "--short", "HEAD")):
        sys.exit(f"These tables failed, for the reasons above, and stay as they were: {', '.join(failed)}.")
