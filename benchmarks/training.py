"""Times our training steps and the PyTorch peer's in turns, and prints the ratios.

.venv/bin/python benchmarks/training.py --torch_python=PYTHON_WITH_TORCH [--precision=bfloat16]
"""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path


def last_json(*command: str) -> dict:
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch_python", default=sys.executable)
    parser.add_argument("--precision", default="float32", choices=["float32", "bfloat16"])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    rounds = []
    for _ in range(options.rounds):
        ours = last_json(
            sys.executable,
            "-m",
            "maskgan_tf",
            "benchmark",
            "--json",
            "--sizes=paper",
            f"--precision={options.precision}",
        )
        peer = last_json(options.torch_python, str(Path(__file__).with_name("torch_peer.py")), options.precision)
        rounds.append((ours, peer))
        print(json.dumps({"ours": ours["paper"], "torch": peer}), flush=True)
    for step in ("mle", "gan"):
        mine, theirs = (statistics.median(result[step] for result in side) for side in zip(*rounds, strict=True))
        print(f"{step}: ours {mine:.3f} s, PyTorch {theirs:.3f} s, {theirs / mine:.2f} times as fast")


if __name__ == "__main__":
    main()
