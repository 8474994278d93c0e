"""Records what some models answer to a fixed set of requests, to show that a change of design moved nothing.

  .venv/bin/python benchmarks/outputs.py record FOLDER MODEL[:STAGE] ...
  .venv/bin/python benchmarks/outputs.py compare BEFORE AFTER

Record once with each version of the package on PYTHONPATH. Texts must be equal, and numbers within 0.01%.
"""

import argparse
import dataclasses
import json
import math
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from maskgan_tf import UserError
from maskgan_tf.cli import console

TOLERANCE = 1e-4
LONG = "The plot was good, and the music was very dull. I lost my card and I need a new one today. " * 8
TEXTS = [
    "The plot was ___.",
    "I ___ my ___ yesterday.",
    "How do I <m:1-3> my card?",
    "The <w:act*> was <w:g???t>.",
    "I ate a cr___nt for breakfast, and the end___ was <w:good|bad|splendiferous>.",
    "I <w:d?n't> know why the <w:unf*> card was <w:zq?x>.",
    "Die <w:stra?e> und das <w:caf?>.",
    'He said "___" to <w:Mc*>.',
    "No blank.",
    "A bad <m:0>.",
    f"{LONG}The <w:mus*> was ___. {LONG}The e___g was ___.",
]
FILL_OPTIONS = {
    "beam": {"num_fills": 4, "partial": True},
    "greedy": {"decode": "greedy"},
    "sampled": {"num_fills": 3, "temperature": 0.9, "seed": 1, "partial": True},
    "allowed": {"num_fills": 3, "allow": ["good", "great", "gravest", "croissant", "acting", "don't"], "partial": True},
    "banned": {"num_fills": 2, "ban": ["good", "lost", "croissant"]},
    "reranked": {"num_fills": 3, "rerank": 1.0},
}
CANDIDATES = [
    ("The plot was ___.", ["good", "dull", "splendiferous", "good"]),
    ("The plot was <m:1-3>.", ["good", "very good", "very very dull"]),
    ("The ___ was g___t.", [["acting", "rea"], ["zorb", "ues"]]),
    ('It was "___" and <w:d??l>.', [["good", "dull"], ["bad", "Deal"]]),
    ("It was <w:d??l>.", ["good"]),
    (f"{LONG}It was ___. {LONG}It was ___.", [["good", "dull"], ["bad", "greatish"]]),
]
PLAIN = ["The acting was very good and the plot was great.", "I lost my card yestreday, and the mu sic was dul.", LONG]


def requests(infiller: Any) -> Iterator[tuple[str, Callable[[], object]]]:
    label = next(iter(infiller.labels), None)
    for name, options in FILL_OPTIONS.items():
        texts = TEXTS if name == "beam" else TEXTS[:-1]
        yield f"fill {name}", lambda texts=texts, options=options: infiller.results(texts, **options)
    yield "fill labelled", lambda: infiller.results(TEXTS[:2], label=label)
    yield "fill leiden", lambda: infiller.results(["The pl[..] was [- - -]."], notation="leiden")
    yield "fill sentence", lambda: infiller.results(["The plot was ___. <m:sentence> The music was dull."], 3)
    for number, (text, fills) in enumerate(CANDIDATES):
        yield f"score {number}", lambda text=text, fills=fills: infiller.score(text, fills)
    yield "words", lambda: infiller.word_probabilities(PLAIN[1])
    yield "looks real", lambda: infiller.looks_real(PLAIN[0], label)
    yield "sample", lambda: infiller.sample_result(4, 16, seed=0, label=label)
    yield "sample raw", lambda: infiller.sample_result(3, 10, "The plot was very go", seed=0, temperature=1.0)
    yield "sample include", lambda: infiller.sample_result(2, 14, seed=0, include=["music"], ban=["very good"])
    yield "correct", lambda: list(infiller.correct_many(PLAIN, threshold=0.1))
    yield "augment", lambda: infiller.augment(PLAIN, 3, seed=0)
    yield "augment rows", lambda: infiller.augment(PLAIN[:1], 2, seed=0, new_rows=0.5, labels=[label])


def record(folder: str, *models: str) -> None:
    console.load_tensorflow()
    from maskgan_tf import Infiller
    from maskgan_tf.evaluation.inputs import place_and_stage
    from maskgan_tf.store.loading import open_model

    Path(folder).mkdir(parents=True, exist_ok=True)
    for model in models:
        infiller = Infiller(open_model(*place_and_stage(model)), eager_calls=sys.maxsize)
        answers = {}
        for name, request in requests(infiller):
            try:
                answers[name] = request()
            except UserError as error:
                answers[name] = str(error)
        path = Path(folder, re.sub(r"\W+", "_", "/".join(Path(model).parts[-2:])) + ".json")
        path.write_text(json.dumps(answers, default=dataclasses.asdict, indent=1), "utf-8")


def leaves(value: object, place: str) -> Iterator[tuple[str, object]]:
    if isinstance(value, dict | list):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(part, f"{place}/{key}")
    else:
        yield place, value


def compare(before: str, after: str) -> None:
    status = 0
    for path in sorted(Path(after).glob("*.json")):
        old, new = (dict(leaves(json.loads(each.read_text("utf-8")), "")) for each in (Path(before, path.name), path))
        pairs = {place: (old.get(place), new.get(place)) for place in old | new}
        changed = [place for place, pair in pairs.items() if not are_equal(*pair)]
        print(f"{path.stem}: {len(changed)} of {len(pairs):,} values differ")
        for place in changed[:10]:
            print(f"  {place}: {pairs[place][0]!r:.100} -> {pairs[place][1]!r:.100}")
        status |= bool(changed)
    sys.exit(status)


def are_equal(old: object, new: object) -> bool:
    if isinstance(old, float) and isinstance(new, float):
        return math.isclose(old, new, rel_tol=TOLERANCE)
    return old == new


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=("record", "compare"))
    parser.add_argument("paths", nargs="+")
    options = parser.parse_args()
    {"record": record, "compare": compare}[options.job](*options.paths)
