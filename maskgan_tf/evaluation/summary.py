"""Is it any good? The few figures that training ends with, and that `evaluate` begins with."""

import gc
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from maskgan_tf.data.corpus import Corpus, Split
from maskgan_tf.evaluation import metrics, plain, samples
from maskgan_tf.evaluation.quality import advice, baseline, restoration
from maskgan_tf.evaluation.quality.restoration import GUESSES, NO_ID, Example, Gap, Guesses
from maskgan_tf.inference import calibration
from maskgan_tf.inference.infiller import Infiller
from maskgan_tf.store.model import open_model
from maskgan_tf.store.run import Run
from maskgan_tf.text.tokenizer import Tokenizer

Figures = dict[str, Any]  # JSON

_SAMPLES = 200
_PRETRAINED_SAMPLES = 50
_CALIBRATION_TOKENS = 100_000
_LONGEST_TEXT = 200


@dataclass(frozen=True)
class Summary:
    """`figures` holds no text of the corpus, so it may travel with the model. `examples` does."""

    figures: Figures
    examples: list[Example]

    def lines(self) -> list[str]:
        return plain.lines(self.figures, [example._asdict() for example in self.examples])


class _Clock:
    """Shares a time limit among the steps of a job. What one step leaves goes to the later ones."""

    def __init__(self, seconds: float | None) -> None:
        self._end = time.monotonic() + (math.inf if seconds is None else seconds)

    def deadline(self, share_of_rest: float) -> float:
        now = time.monotonic()
        return now + (self._end - now) * share_of_rest

    def has_run_out(self) -> bool:
        return time.monotonic() >= self._end


@dataclass(frozen=True)
class _Measured:
    """One model's summary, and what is needed to put another model to the same test."""

    summary: Summary
    gaps: list[Gap]
    guesses: Guesses
    texts: list[samples.Ids]


def summarize(run: Run, corpus: Corpus, seconds: float | None = None) -> Summary:
    """Measures the run's last model on the validation text, and stores the figures in its card, with its calibration.

    Short of `seconds`, it hides fewer words and draws fewer samples, and then leaves out all but word accuracy.
    """
    clock = _Clock(seconds)
    facts = run.model_header().facts
    is_adversarial = facts["stage"] == "gan" and "mle" in run.stages()
    last = _measure(run, corpus, clock, models=2 if is_adversarial else 1)
    figures = last.summary.figures
    if is_adversarial and not clock.has_run_out():
        gc.collect()  # Frees the last model: two pretrained ones at once would take more memory than training does.
        figures["adversarial"] = _change(Infiller(open_model(run.path, "mle")), last, clock)
    run.save_quality(facts, figures)
    return last.summary


def _measure(run: Run, corpus: Corpus, clock: _Clock, models: int) -> _Measured:
    """The run's last model, as the first of so many `models` that share the clock."""
    infiller = Infiller(open_model(run.path))
    gaps = restoration.draw_gaps(corpus.splits["valid"], infiller.tokenizer)
    training = baseline.running_text(corpus.splits["train"], corpus.vocabulary)
    counted = baseline.guess(training, infiller.tokenizer, gaps)
    guesses = restoration.guess(infiller, gaps, clock.deadline(0.4))
    gaps = gaps[: len(guesses)]

    figures = word_figures(infiller, guesses) | baseline_figures(counted, len(gaps))
    figures |= {"copied_share": None, "adversarial": None}
    if not clock.has_run_out():
        held_out = _as_texts(corpus.splits["valid"], infiller.tokenizer)
        figures["calibration"] = calibration.fit(infiller, held_out, deadline=clock.deadline(0.7 / models))
    texts = []
    if not clock.has_run_out():
        texts = some_samples(infiller, clock.deadline(0.9 / models**2))
        figures["copied_share"] = samples.copied_share(texts, training, corpus.vocabulary.end)
    figures["next_step"] = advice.next_step(figures, infiller.model, run, corpus.splits["train"])
    examples = restoration.examples(infiller.tokenizer, gaps, guesses)
    return _Measured(Summary(figures, examples), gaps, guesses, texts)


def some_samples(infiller: Infiller, deadline: float = math.inf) -> list[samples.Ids]:
    count = _PRETRAINED_SAMPLES if infiller.model.vocabulary.published else _SAMPLES
    return samples.draw(infiller, count, 1.0, 0, deadline)


def word_figures(infiller: Infiller, guesses: Guesses) -> Figures:
    return {
        "unit": _unit(infiller),
        "hidden_words": len(guesses),
        "word_accuracy": guesses.accuracy(1),
        "word_accuracy_in_five": guesses.accuracy(GUESSES),
        "unknown_share": float(np.mean(guesses.answers == NO_ID)) if len(guesses) else None,
    }


def baseline_figures(guesses: Guesses, count: int) -> Figures:
    """For the first `count` gaps."""
    first = Guesses(guesses.answers[:count], guesses.guessed[:count])
    return {"baseline_word_accuracy": first.accuracy(1), "baseline_word_accuracy_in_five": first.accuracy(GUESSES)}


def stored_figures(card: Mapping[str, Any]) -> Mapping[str, Any]:
    """What `summarize` left in a model's card, if anything."""
    quality = card.get("quality")
    return quality if isinstance(quality, Mapping) else {}


def _as_texts(split: Split, tokenizer: Tokenizer) -> list[str]:
    """Records or lines, with `<unk>` for a word that has no id. A long one is cut into several."""
    shuffled = split.select(np.random.default_rng(0).permutation(len(split)))
    ids = baseline.running_text(shuffled.head(_CALIBRATION_TOKENS), tokenizer.vocabulary)
    lines = [line[1:].tolist() for line in np.split(ids, np.flatnonzero(ids == tokenizer.end))]
    texts = [line[first : first + _LONGEST_TEXT] for line in lines for first in range(0, len(line), _LONGEST_TEXT)]
    return ["".join(words) for words in samples.spelt(tokenizer, texts)]


def _unit(infiller: Infiller) -> str:
    if infiller.tokenizer.unit != "other":
        return "word"
    return "character" if infiller.model.vocabulary.tokenizer == "char" else "token"


def _change(earlier: Infiller, last: _Measured, clock: _Clock) -> Figures:
    """The model before the adversarial stage and after it, on the same words and on equally many samples."""
    earlier_guesses = restoration.guess(earlier, last.gaps, clock.deadline(0.6))
    earlier_texts = samples.draw(earlier, len(last.texts), 1.0, 0, clock.deadline(1.0))
    hits = {"before": earlier_guesses.hits(1), "after": last.guesses.hits(1)[: len(earlier_guesses)]}
    drawn = {"before": earlier_texts, "after": last.texts[: len(earlier_texts)]}
    change: Figures = {
        when: {
            "word_accuracy": float(hits[when].sum() / max(len(earlier_guesses), 1)),
            "variety": metrics.unique_ngrams(drawn[when])["unique_3grams"] / 100,
        }
        for when in ("before", "after")
    }
    # McNemar's test, at 95%: only the words that one model restores and the other does not are evidence.
    gained = int(np.sum(hits["after"] & ~hits["before"]))
    lost = int(np.sum(hits["before"] & ~hits["after"]))
    return change | {"beyond_chance": abs(gained - lost) > 1.96 * math.sqrt(gained + lost)}
