"""Training towards a rule, against the best temperature of the starting model."""

import importlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path

import maskgan_tf
from benchmarks import models, rules
from benchmarks.harness import Row, Work, percent, share_of, table
from benchmarks.models import DISTILGPT2

_TEXTS = 1_000
_TEMPERATURES = (0.5, 0.6, 0.8, 1.0, 1.2)
_TRANSFERS = "--reward_function=benchmarks/rules.py:transfer_question"
_MOLECULES = "--reward_function=examples/molecules.py:score"

Successes = Callable[[list[str]], set[str]]


@table(minutes=20)
def rewards(work: Work) -> Iterator[Row]:
    """How many of 1,000 samples are distinct and follow a rule. A question must have "transfer" and end with "?". A
    molecule must be valid by RDKit, new, and have 12 heavy atoms or more. The starting model has the best of five
    temperatures, and the trained one has 1."""
    corpus = work.corpora.file("delaney_smiles.csv")
    os.environ["MOLECULES"] = str(corpus)
    example = importlib.import_module("examples.molecules")

    def molecules(texts: list[str]) -> set[str]:
        return {example.Chem.CanonSmiles(text) for text in texts if example.is_wanted(text)}

    def questions(texts: list[str]) -> set[str]:
        return {text for text, score in zip(texts, rules.transfer_question(texts), strict=True) if score}

    reading = (f"--data_path={corpus}", "--text_field=SMILES", r"--token_pattern=Cl|Br|\[[^]]+\]")
    start = work.train("molecules", *reading, "--stages=lm,mle").path
    for option in ("", "--dis_reward_weight=0", "--baseline_method=corrected_critic"):
        row, found = _trained(work, start, molecules, _MOLECULES, *option.split())
        title = f"Molecules, `{option}`" if option else "Molecules"
        yield {"Rule and model": title} | row | {"With a ring": percent(share_of("1" in each for each in found), 0)}
    for title, generator in (("Questions, the LSTM", None), ("Questions, from DistilGPT-2", DISTILGPT2)):
        row, _ = _trained(work, models.on_lines(work, "Banking77", generator).path, questions, _TRANSFERS)
        yield {"Rule and model": title} | row


def _trained(work: Work, start: Path, successes: Successes, rule: str, *options: str) -> tuple[Row, set[str]]:
    def at_best_temperature() -> int:
        infiller = maskgan_tf.Infiller.load(start)
        return max(len(successes(infiller.sample(_TEXTS, temperature=each, seed=0))) for each in _TEMPERATURES)

    trained = work.train("".join([start.name, "-rule", *options]), f"--init_from={start}", rule, *options)
    found = successes(maskgan_tf.Infiller.load(trained.path).sample(_TEXTS, temperature=1, seed=0))
    before = work.once(f"best-temperature-{start.name}", at_best_temperature)
    return {"Before": str(before), "After": str(len(found)), "Minutes": trained.cost.minutes}, found
