"""`python launcher.py REPORT PROGRAM ...` runs a program, and writes its seconds and peak gigabytes to a JSON file.

Linux counts the memory of the process that starts a program in that program's peak. A table's process may hold a
model, so it leaves the starting to this small one.
"""

import json
import resource
import subprocess
import sys
import time
from pathlib import Path


def main(report: str, *words: str) -> int:
    began = time.monotonic()
    status = subprocess.call(words)
    seconds = time.monotonic() - began
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    Path(report).write_text(json.dumps([seconds, peak / (1e9 if sys.platform == "darwin" else 1e6)]))
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
