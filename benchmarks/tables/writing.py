"""How good the models' texts are."""

import collections
import random
import statistics
from collections.abc import Iterator

import maskgan_tf
from benchmarks import judging, models
from benchmarks.harness import Row, Work, percent, share_of, table
from benchmarks.models import DISTILGPT2
from maskgan_tf.text import prose

_TEXTS = 200


def _markov_chain(lines: list[str]) -> Iterator[str]:
    """Each word is drawn from those that follow the two before it."""
    after = collections.defaultdict(list)
    for line in lines:
        row = ["", "", *line.split(), ""]
        for first, second, third in zip(row, row[1:], row[2:], strict=False):
            after[first, second].append(third)
    rng = random.Random(0)
    for _ in range(_TEXTS):
        row = ["", ""]
        while word := rng.choice(after[tuple(row[-2:])]):
            row.append(word)
        yield " ".join(row[2:])


@table(minutes=26)
def samples(work: Work) -> Iterator[Row]:
    """200 texts from each, with no sampling flags. *Bits* are those of SmolLM2-135M for each byte: lower reads better,
    but short lines cost more. *Like* is the share of word pairs that the training text has, and *varied* the share of
    distinct triples among the first 1,200. The peer fine-tunes all of DistilGPT-2 for as long as our whole command
    took, and samples at temperature 0.8."""
    for corpus in ("Sonnets", "Banking77"):
        lines = work.corpora.lines(corpus)
        gpt2 = models.on_lines(work, corpus, DISTILGPT2)
        lstm = models.on_lines(work, corpus)
        by_writer = {
            "real lines": lines.test[:_TEXTS],
            f"ours from DistilGPT-2, {gpt2.cost.minutes} minutes": _sampled(work, gpt2),
            "`transformers`": work.peer("causal.fine_tuned", DISTILGPT2, lines.train, gpt2.cost.seconds, _TEXTS),
            "the LSTM": _sampled(work, lstm),
            "a Markov chain": list(_markov_chain(lines.train)),
        }
        known_pairs = set(judging.ngrams(lines.train, 2))
        for writer, texts in by_writer.items():
            texts = [text for text in texts if text]
            yield {
                "Texts": f"{corpus}: {writer}",
                "Bits": f"{judging.bits(work, texts):.2f}",
                "Like": f"{share_of(pair in known_pairs for pair in judging.ngrams(texts, 2)):.2f}",
                "Varied": f"{judging.variety(texts, 1_200):.2f}",
                "Copied": percent(judging.copied(texts, lines.train)),
                "Words": f"{statistics.fmean(len(prose.words(text)) for text in texts):.1f}",
            }


def _sampled(work: Work, trained: models.Trained) -> list[str]:
    path = trained.path
    return work.once(f"samples-{path.name}", lambda: maskgan_tf.Infiller.load(path).sample(_TEXTS, seed=0))
