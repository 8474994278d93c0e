"""What `bin/evaluate` measures. Each result is plain data, ready for JSON."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from maskgan_tf.data.batching import consecutive_windows
from maskgan_tf.data.corpus import Split
from maskgan_tf.evaluation import intervals, metrics
from maskgan_tf.evaluation.likelihood import Likelihood
from maskgan_tf.evaluation.subject import GREEDY, Ids, Subject

Result = dict[str, Any]

GRID = [(layout, rate) for layout in ("random", "contiguous") for rate in (0.85, 0.5, 0.25)]
DIVERSITY = "unique_3grams"  # Unique 4-grams are near 100% for any sound model, so they tell less.
_BLEU_WINDOWS = 2_000


def _perplexity_interval(scores: Likelihood) -> list[float]:
    return [math.exp(min(bound, 700)) for bound in intervals.of_ratio(scores.loss, scores.blanks)]


def infilling(subject: Subject, split: Split, strategy: str, rate: float, seed: int) -> Result:
    scores = subject.scorer.score(split, strategy, rate, seed)
    bounds = {
        "infill_perplexity": _perplexity_interval(scores),
        "top1_accuracy": intervals.of_ratio(scores.top1, scores.blanks),
        "top5_accuracy": intervals.of_ratio(scores.top5, scores.blanks),
    }
    return {"mask_strategy": strategy, "is_present_rate": rate} | scores.summary() | {"intervals": bounds}


def bleu(outputs: Sequence[Ids], references: Sequence[Ids]) -> float:
    """Corpus BLEU-4 on the model's own tokens."""
    import sacrebleu

    outputs_text, references_text = ([" ".join(map(str, text)) for text in texts] for texts in (outputs, references))
    return sacrebleu.corpus_bleu(outputs_text, [references_text], tokenize="none", force=True).score


def infill_bleu(subject: Subject, split: Split, strategy: str, rate: float, seed: int) -> Result:
    """BLEU of greedily completed windows against the real ones, and of leaving the blanks empty."""
    rng, triples = np.random.default_rng(seed), []
    for windows in consecutive_windows(
        split.head(_BLEU_WINDOWS * subject.length), subject.vocabulary, subject.length, 128
    ):
        batch = windows.masked(strategy, rate, rng)
        for filled, real, given, length in zip(
            subject.fill(batch, GREEDY), batch.targets, batch.given, windows.lengths, strict=True
        ):
            if length:
                triples.append((filled, real[given].tolist(), real[:length].tolist()))

    def measure(some: Sequence[tuple[Ids, Ids, Ids]]) -> dict[str, float]:
        filled, emptied, real = zip(*some, strict=True)
        return {"bleu": bleu(filled, real), "bleu_left_empty": bleu(emptied, real)}

    return measure(triples) | {"windows": len(triples), "intervals": intervals.of_statistics(measure, triples)}


def of_texts(
    texts: Sequence[Ids],
    source: Subject,
    judge: Subject | None,
    held_out: Split | None = None,
    train: Iterable[Ids] | None = None,
) -> Result:
    """Diversity of the texts; quality with a judge; overlap with the held-out and the training text."""

    def diversity(some: Sequence[Ids]) -> dict[str, float]:
        return metrics.unique_ngrams(some) | metrics.self_bleu(some)

    result: Result = {"count": len(texts), "mean_length": float(np.mean([len(text) for text in texts]))} | diversity(
        texts
    )
    bounds: Result = dict(intervals.of_statistics(diversity, texts))
    if judge:
        scores = judge.score_texts(texts, source)
        result["judge_perplexity"], bounds["judge_perplexity"] = (scores.perplexity, _perplexity_interval(scores))
    if held_out is not None:
        result |= metrics.ngram_match(texts, (record.tolist() for record in held_out.records()))
    if train is not None:
        result |= metrics.copied(texts, train)
    return result | {"intervals": bounds}


def curve(subject: Subject, judge: Subject, temperatures: Sequence[float], count: int, seed: int) -> list[Result]:
    return [{"temperature": t} | of_texts(subject.sample(count, t, seed), subject, judge) for t in sorted(temperatures)]


def verdict(gan: Result, mle_curve: Sequence[Result], name: str = "gan") -> Result:
    """Compares `gan` at one temperature with `mle` at whatever temperature gives the same diversity.

    The ratio is gan's judge perplexity over mle's. Its interval joins the sampling errors of both,
    but not the variation between training runs.
    """
    points = sorted(mle_curve, key=lambda point: point[DIVERSITY])
    xs, ys = ([point[DIVERSITY] for point in points], [math.log(point["judge_perplexity"]) for point in points])
    if len(set(xs)) < 2 or not xs[0] <= gan[DIVERSITY] <= xs[-1]:
        return {
            "outcome": "unknown",
            "text": f"No verdict: {name}'s diversity lies outside the mle curve. Widen --temperatures.",
        }
    gap = math.log(gan["judge_perplexity"]) - float(np.interp(gan[DIVERSITY], xs, ys))
    (low, high), (fewer, more) = gan["intervals"]["judge_perplexity"], gan["intervals"][DIVERSITY]
    across = float(np.interp(more, xs, ys) - np.interp(fewer, xs, ys))
    margin = math.sqrt(2) * math.hypot(math.log(high / low), across) / 2
    outcome = "better" if gap + margin < 0 else "worse" if gap - margin > 0 else "same"
    opening = {"better": "beats", "worse": "loses to", "same": "does no better than"}[outcome]
    ratio, bounds = math.exp(gap), [math.exp(gap - margin), math.exp(gap + margin)]
    text = (
        f"At equal diversity, {name} {opening} mle with its temperature tuned: the judge's perplexity of its samples "
        f"is {ratio:.2f} times mle's (95% interval {bounds[0]:.2f} to {bounds[1]:.2f}; lower is better)."
    )
    return {"outcome": outcome, "ratio": ratio, "interval": bounds, "text": text}
