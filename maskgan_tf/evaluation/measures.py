"""The measures of `evaluate`, each with its interval. A result is plain data, ready for JSON."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from maskgan_tf.data.batching import consecutive_windows
from maskgan_tf.data.corpus import Split
from maskgan_tf.decoding.rollout import GREEDY
from maskgan_tf.evaluation import ngrams, samples
from maskgan_tf.evaluation.likelihood import Likelihood, LikelihoodScorer, perplexity_of
from maskgan_tf.evaluation.samples import Ids
from maskgan_tf.inference.infiller import Infiller
from maskgan_tf.text.tokenizer import Tokenizer

Result = dict[str, Any]  # JSON
Interval = list[float]  # Its two ends, as JSON has them.

DIVERSITY = "unique_3grams"  # Unique 4-grams are near 100% for any sound model, so they tell less.
_BLEU_WINDOWS = 2_000
_BLEU_BATCH = 256
_DRAWS_AT_ONCE = 1 << 20


def ratio_intervals(numerators: np.ndarray, denominators: np.ndarray, resamples: int = 1000) -> list[Interval]:
    """95% bootstrap intervals of sum(numerators[k]) / sum(denominators), for numerators [K, N] and denominators [N]."""
    rng = np.random.default_rng(0)
    size = len(denominators)
    block = max(_DRAWS_AT_ONCE // size, 1)
    ratios = []
    for first in range(0, resamples, block):
        rows = min(block, resamples - first)
        drawn = rng.integers(0, size, (rows, size)) + size * np.arange(rows)[:, None]
        times_drawn = np.bincount(drawn.ravel(), minlength=rows * size).reshape(rows, size).astype(float)
        ratios.append(times_drawn @ numerators.T / (times_drawn @ denominators)[:, None])
    return np.percentile(np.concatenate(ratios), [2.5, 97.5], axis=0).T.tolist()


def percentage_intervals(
    measure: Callable[[np.ndarray], dict[str, float]], count: int, resamples: int = 20
) -> dict[str, Interval]:
    """95% intervals for measures of diversity, which the repeats in a bootstrap sample would ruin.

    Halves drawn without replacement vary as much as bootstrap samples do. Their spread is laid around the value
    for all of the items. `measure` takes bool [count], the items to include.
    """
    rng = np.random.default_rng(0)
    halves = [measure(rng.permutation(count) < max(count // 2, 1)) for _ in range(resamples)]
    bounds = {}
    for name, value in measure(np.ones(count, bool)).items():
        margin = 1.96 * float(np.std([half[name] for half in halves], ddof=1))
        bounds[name] = [max(value - margin, 0.0), min(value + margin, 100.0)]
    return bounds


class Judge:
    """The model of `--judge`, which says how likely texts are, reading each from its start."""

    def __init__(self, infiller: Infiller) -> None:
        self.model = infiller.model
        self._tokenizer = infiller.tokenizer
        self._scorer = LikelihoodScorer(infiller.generator, self.model.vocabulary, infiller.length, carry=False)

    def score(self, texts: Sequence[Ids], written_by: Tokenizer) -> Likelihood:
        """The texts are in the ids of `written_by`. The scores are for the judge's own tokens."""
        if written_by.vocabulary.tokens != self.model.vocabulary.tokens:
            texts = translated(texts, written_by, self._tokenizer)
        records = [np.array(text, int) for text in texts]
        return self._scorer.score(Split.of(records, np.full(len(texts), self._tokenizer.end)), "all", 0)


def translated(texts: Sequence[Ids], source: Tokenizer, target: Tokenizer) -> list[Ids]:
    """The texts written out by one tokenizer and read by another. An end marker stays one."""
    lines_by_text = ["".join(words).split("\n") for words in samples.decoded(source, texts)]
    lines = [line for its_lines in lines_by_text for line in its_lines]
    encoded = target.encode(tf.constant(lines))
    ids_by_line = iter(np.split(encoded.ids.numpy(), np.searchsorted(encoded.row, np.arange(1, len(lines)))))
    results = []
    for its_lines in lines_by_text:
        ids = [token for _ in its_lines for token in [*next(ids_by_line).tolist(), target.end]]
        results.append(ids[:-1])  # No line break follows the last line.
    return results


def infilling(scorer: LikelihoodScorer, split: Split, strategy: str, rate: float, seed: int) -> Result:
    scores = scorer.score(split, strategy, rate, seed)
    loss, top1, top5 = ratio_intervals(np.stack([scores.loss, scores.top1, scores.top5]), scores.blanks)
    bounds = {"infill_perplexity": _as_perplexity(loss), "top1_accuracy": top1, "top5_accuracy": top5}
    return {"mask_strategy": strategy, "is_present_rate": rate} | scores.summary() | {"intervals": bounds}


def _as_perplexity(loss: Interval) -> Interval:
    return [perplexity_of(bound) for bound in loss]


def bleu_counts(outputs: Sequence[Ids], references: Sequence[Ids]) -> np.ndarray:
    """int [texts, 10]: both lengths, the matched n-grams and all n-grams. Their sums make a corpus's BLEU-4."""
    import sacrebleu

    metric = sacrebleu.BLEU(tokenize="none", effective_order=True, force=True)
    rows = []
    for output, reference in zip(outputs, references, strict=True):
        score = metric.sentence_score(" ".join(map(str, output)), [" ".join(map(str, reference))])
        rows.append([score.sys_len, score.ref_len, *score.counts, *score.totals])
    return np.array(rows, int)


def bleu(counts: np.ndarray) -> float:
    import sacrebleu

    length, reference_length, *orders = counts.sum(axis=0).tolist()
    return sacrebleu.BLEU.compute_bleu(orders[:4], orders[4:], length, reference_length, smooth_method="exp").score


def infill_bleu(infiller: Infiller, split: Split, strategy: str, rate: float, seed: int) -> Result:
    """BLEU of greedily completed windows against the real ones, and of leaving the blanks empty."""
    rng = np.random.default_rng(seed)
    vocabulary = infiller.model.vocabulary
    split = split.head(_BLEU_WINDOWS * infiller.length)
    texts: dict[str, list[Ids]] = {"filled": [], "emptied": [], "real": []}
    for windows in consecutive_windows(split, vocabulary, infiller.length, _BLEU_BATCH):
        batch = windows.masked(strategy, rate, rng)
        filled = samples.fill(infiller.generator, vocabulary, batch, GREEDY)
        for row in np.flatnonzero(windows.lengths):
            texts["filled"].append(samples.words_of(np.array(filled[row], int), vocabulary))
            texts["emptied"].append(samples.words_of(batch.targets[row, batch.given[row]], vocabulary))
            texts["real"].append(samples.words_of(windows.tokens[row, 1:][: windows.lengths[row]], vocabulary))
    filled_counts = bleu_counts(texts["filled"], texts["real"])
    emptied_counts = bleu_counts(texts["emptied"], texts["real"])

    def measure(included: np.ndarray) -> dict[str, float]:
        return {"bleu": bleu(filled_counts[included]), "bleu_left_empty": bleu(emptied_counts[included])}

    count = len(filled_counts)
    return measure(np.ones(count, bool)) | {"windows": count, "intervals": percentage_intervals(measure, count)}


def of_texts(texts: Sequence[Ids], tokenizer: Tokenizer, judge: Judge | None) -> Result:
    """The diversity of the texts and, with a judge, their quality."""
    diversity = ngrams.Diversity(texts)
    result: Result = {"count": len(texts), "mean_length": float(np.mean([len(text) for text in texts]))}
    result |= diversity.measure(np.ones(len(texts), bool))
    bounds = percentage_intervals(diversity.measure, len(texts))
    if judge:
        scores = judge.score(texts, tokenizer)
        result["judge_perplexity"] = scores.perplexity
        bounds["judge_perplexity"] = _as_perplexity(ratio_intervals(scores.loss[None], scores.blanks)[0])
    return result | {"intervals": bounds}


def curve(
    infiller: Infiller, judge: Judge, temperatures: Sequence[float], count: int, seed: int, lengths: Sequence[int]
) -> list[Result]:
    """Each point's texts have about these `lengths`, since a judge charges less for each token of a long text."""
    points = []
    for temperature in sorted(temperatures):
        texts = samples.draw_at_lengths(infiller, count, temperature, seed, lengths)
        points.append({"temperature": temperature} | of_texts(texts, infiller.tokenizer, judge))
    return points


def verdict(gan: Result, mle_curve: Sequence[Result], name: str = "gan") -> Result:
    """Compares `gan` at one temperature with `mle` at whatever temperature gives the same diversity.

    The ratio is gan's judge perplexity over mle's. Its interval joins the sampling errors of both,
    but not the variation between training runs.
    """
    points = sorted(mle_curve, key=lambda point: point[DIVERSITY])
    diversities = [point[DIVERSITY] for point in points]
    losses = [math.log(point["judge_perplexity"]) for point in points]
    if len(set(diversities)) < 2 or not diversities[0] <= gan[DIVERSITY] <= diversities[-1]:
        text = f"No verdict: {name}'s diversity lies outside the mle curve. Widen --temperatures."
        return {"outcome": "unknown", "text": text}

    gap = math.log(gan["judge_perplexity"]) - float(np.interp(gan[DIVERSITY], diversities, losses))
    low, high = gan["intervals"]["judge_perplexity"]
    across = float(np.ptp(np.interp(gan["intervals"][DIVERSITY], diversities, losses)))
    margin = math.sqrt(2) * math.hypot(math.log(high / low), across) / 2
    outcome = "same"
    if abs(gap) > margin:
        outcome = "better" if gap < 0 else "worse"
    verb = {"better": "beats", "worse": "loses to", "same": "does no better than"}[outcome]
    ratio = math.exp(gap)
    bounds = [math.exp(gap - margin), math.exp(gap + margin)]
    text = (
        f"At equal diversity and length, {name} {verb} mle with its temperature tuned: the judge's perplexity of its "
        f"samples is {ratio:.2f} times mle's (95% interval {bounds[0]:.2f} to {bounds[1]:.2f}; lower is better)."
    )
    return {"outcome": outcome, "ratio": ratio, "interval": bounds, "text": text}
