"""How the cost of filling grows with candidates, fills and ranges, as ratios of CPU time.

  .venv/bin/python benchmarks/search.py MODEL

Each ratio is of the medians of several rounds, taken in turns.
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable

from maskgan_tf.cli import console

console.set_up()
console.load_tensorflow()

from maskgan_tf import Infiller  # noqa: E402

ONE_BLANK = "I thought that the acting was ___ and the plot was hard to follow."
THREE_RANGES = "The film was <m:1-4> and the acting was <m:1-4> but the plot was <m:1-4> at the end."
SIXTEEN = {"close": "it was {} and ", "apart": "I thought that the acting was {} and the plot was hard to follow. "}


def compare(light: Callable[[], object], heavy: Callable[[], object], rounds: int) -> dict[str, float]:
    times: dict[Callable, list[float]] = {light: [], heavy: []}
    for _ in range(1 + rounds):  # The first round traces.
        for job, taken in times.items():
            began = time.process_time()
            job()
            taken.append(time.process_time() - began)
    light_ms, heavy_ms = (1000 * statistics.median(taken[1:]) for taken in times.values())
    return {"light_ms": round(light_ms, 1), "heavy_ms": round(heavy_ms, 1), "ratio": round(heavy_ms / light_ms, 1)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    infiller = Infiller.load(options.model)
    words = [token for token in infiller.model.vocabulary.tokens if token.isalpha()][:1000]
    pairs = {
        "1,000 candidates against one fill": (
            lambda: infiller.fill(ONE_BLANK),
            lambda: infiller.score(ONE_BLANK, words),
        ),
        "three ranges, 200 fills against 20": (
            lambda: infiller.fill(THREE_RANGES, 20),
            lambda: infiller.fill(THREE_RANGES, 200),
        ),
    }
    for spacing, part in SIXTEEN.items():
        pairs[f"16 ranges against 16 plain blanks, {spacing}"] = (
            lambda part=part: infiller.fill(part.format("<m>") * 16),
            lambda part=part: infiller.fill(part.format("<m:1-4>") * 16),
        )
    for name, (light, heavy) in pairs.items():
        print(json.dumps({name: compare(light, heavy, options.rounds)}), flush=True)


if __name__ == "__main__":
    main()
