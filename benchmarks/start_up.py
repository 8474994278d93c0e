"""The whole of `bin/infill` with one line, from its second use, in turns with a bare `import tensorflow`.

.venv/bin/python benchmarks/start_up.py MODEL
"""

import argparse
import json
import statistics
import subprocess
import sys
import time


def seconds(*arguments: str) -> float:
    began = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    infill = ("-m", "maskgan_tf", "infill", f"--model={options.model}", "The acting was ___.")
    seconds(*infill)
    rounds = [(seconds(*infill), seconds("-c", "import tensorflow")) for _ in range(options.rounds)]
    ours, bare = map(statistics.median, zip(*rounds, strict=True))
    print(json.dumps({"infill_s": ours, "import_s": bare, "more_s": ours - bare}))


if __name__ == "__main__":
    main()
