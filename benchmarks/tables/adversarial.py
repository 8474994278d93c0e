"""Whether a discriminator gives better samples than a lower temperature does."""

import bisect
import collections
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import maskgan_tf
from benchmarks import judging, models
from benchmarks.harness import Row, Work, percent, table
from benchmarks.models import DISTILBERT, DISTILGPT2
from maskgan_tf.store.run import Run
from maskgan_tf.text import prose

_JUDGED = 400
_DRAWS = 1_600
_CHOSEN = 600  # Fewer will do, as they have the real lengths.
_TEMPERATURES = (0.8, 0.9, 1.0, 1.1)
_LENGTH_BANDS = (6, 8, 11, 15, 20, 28)  # In words. A longer line is left out.


def _band(line: str) -> int:
    return bisect.bisect_left(_LENGTH_BANDS, len(prose.words(line)))


def _comparable(lines: list[str]) -> list[str]:
    """With one spacing and one letter case, so that only the words differ."""
    lines = [re.sub(r" ([.,!?;:)])", r"\1", " ".join(line.split())).capitalize() for line in lines]
    return [re.sub(r"\bi\b", "I", line) for line in lines if prose.words(line) and _band(line) < len(_LENGTH_BANDS)]


def _at_lengths_of(real: list[str], lines: list[str]) -> list[str]:
    wanted = collections.Counter(map(_band, real))
    kept = []
    for line in _comparable(lines):
        wanted[_band(line)] -= 1
        if wanted[_band(line)] >= 0:
            kept.append(line)
    return kept


def _drawn(work: Work, run: Path, stage: str, count: int, temperature: float | None) -> list[str]:
    return work.once(
        f"draws-{run.name}-{stage}-{temperature}",
        lambda: maskgan_tf.Infiller.load(run, stage).sample(count, temperature=temperature, seed=0),
    )


@table(minutes=29)
def against_temperature(work: Work) -> Iterator[Row]:
    """Models of Banking77 get `--stages=dis,gan`. SmolLM2-135M judges 400 lines at the lengths of real ones. A ratio is
    its perplexity for each word, over that of the `mle` model at whichever temperature from 0.8 to 1.1 is as varied.
    Lower is better, and a tenth or so is noise."""
    lines = work.corpora.lines("Banking77")
    real = _comparable(lines.test)[:_JUDGED]
    bytes_a_word = sum(len(line.encode()) for line in real) / sum(len(prose.words(line)) for line in real)

    def point(texts: list[str]) -> tuple[float, float]:
        texts = _at_lengths_of(real, texts)
        return judging.variety(texts), judging.bits(work, texts)

    def ratio(texts: list[str], curve: np.ndarray) -> str:
        variety, bits = point(texts)
        level = np.interp(variety, *curve.T, left=np.nan, right=np.nan)
        return "Off the curve" if np.isnan(level) else f"{2 ** ((bits - level) * bytes_a_word):.2f}"

    pairs = {"The LSTM, DistilBERT": (None, f"hf://{DISTILBERT}"), "DistilGPT-2, its own": (DISTILGPT2, "seq2seq")}
    for title, (generator, discriminator) in pairs.items():
        start = models.on_lines(work, "Banking77", generator).path
        flags = (f"--init_from={start}", "--init_stage=mle", "--stages=dis,gan", f"--discriminator={discriminator}")
        trained = work.train(f"{start.name}-adversarial", *flags)
        curve = np.array(sorted(point(_drawn(work, start, "mle", _DRAWS, each)) for each in _TEMPERATURES))
        by_default = _drawn(work, trained.path, "gan", _DRAWS if generator else _CHOSEN, None)
        checks = [entry for entry in Run(trained.path).metrics() if entry["stage"] == "dis"]
        yield {
            "Generator and discriminator": title,
            "Minutes": trained.cost.minutes,
            "Its accuracy": percent(checks[-1]["dis_valid_accuracy"], 0),
            "Ratio of default samples": ratio(by_default, curve),
            "Of raw draws at 1": ratio(_drawn(work, trained.path, "gan", _DRAWS, 1.0), curve),
            "Of real lines": ratio(real, curve),
            "Copies by default": percent(judging.copied(by_default, lines.train)),
        }
