"""Openings that have the words of `--include`, each in a place where the model might have written it.

Waiting for a draw that has a rare word takes too long, and pushing the word in garbles the text. So the model writes
samples, and each place in each sample is weighed by the probability that a missing word comes next there. Places are
drawn by that weight, and the samples are cut off at them and given the word. This is importance resampling, and it is
repeated for each word. For `refund`:

    sample     I would like a | new card.        opening    I would like a refund
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from maskgan_tf.errors import UserError
from maskgan_tf.inference.options import FEWEST_SAMPLES
from maskgan_tf.inference.propose.samples import Continuation, SampleSource
from maskgan_tf.inference.runtime import Runtime
from maskgan_tf.text import prose
from maskgan_tf.text.utf8 import to_bytes, to_text


class Opening(NamedTuple):
    """The start of a text."""

    text: str
    tokens: int  # how many it has after the prompt


def openings(source: SampleSource, prompt: str, words: Sequence[str], count: int, length: int) -> list[Opening]:
    """`count` openings of fewer than `length` tokens that have all the `words`, or none if they do not fit."""
    runtime = source.runtime
    forms = list(dict.fromkeys(form for word in words for form in (word, _capitalised(word))))
    ids = dict(zip(forms, runtime.ids([f" {form}" for form in forms]), strict=True))
    if unreadable := [word for word in words if not ids[word]]:
        raise UserError(f"--include names {unreadable[0]!r}, which has no word or mark.")
    rng = np.random.default_rng([source.seed, source.drawn[prompt]])
    size = max(count, FEWEST_SAMPLES)

    found = [Opening(prompt, 0)] * size
    for turn in range(len(words)):
        unfinished = [each for each in found if _missing(each.text, words)]
        if not unfinished:
            break
        texts = [each.text for each in unfinished]
        lengths = [length - each.tokens for each in unfinished]
        samples = source.draw(texts, lengths, [0] * len(texts), ends_word=turn > 0)
        heads, added, all_cuts = zip(*_read(runtime, samples), strict=True)
        first_ids = [its[0] for its in ids.values()]
        log_probs = runtime.continuation_scores(heads, added, [source.label] * len(texts), first_ids)

        weights: dict[Opening, float] = {}
        for opening, sample, cuts, (table,) in zip(unfinished, samples, all_cuts, log_probs, strict=True):
            missing = _missing(sample.prompt, words)
            for place, end in cuts.items():
                before = sample.prompt + sample.added[:end]
                takes_capital = prose.is_at_sentence_start(before) and not sample.added[end:].lstrip()[:1].islower()
                for word in _missing(sample.added[:end], missing):
                    form = _capitalised(word) if takes_capital and runtime.tokenizer.unit != "other" else word
                    space = prose.space_between(before, form) if runtime.vocabulary.spaced else ""
                    longer = Opening(before + space + form, opening.tokens + place + len(ids[form]))
                    if longer.tokens < length:
                        weight = np.exp(float(table[place, 1 + forms.index(form)]))
                        weights[longer] = weights.get(longer, 0.0) + weight
        found = [each for each in found if each not in unfinished] + _drawn(weights, len(unfinished), rng)
    return [found[index] for index in rng.permutation(len(found))[:count]]


def _missing(text: str, words: Sequence[str]) -> list[str]:
    return [word for word in words if not prose.has_phrase(text, word)]


def _capitalised(word: str) -> str:
    return word[0].upper() + word[1:] if word.islower() else word


def _read(runtime: Runtime, samples: Sequence[Continuation]) -> Iterator[tuple[list, list, dict[int, int]]]:
    """Each sample's tokens that lie in its prompt, the others, and where its `added` can be cut between words.

    A cut is after so many of those others, at so many characters. A sample is read whole, as a word may lie in both.
    """
    vocabulary = runtime.vocabulary
    texts = [each.prompt + each.added for each in samples]
    for sample, encoded in zip(samples, runtime.encode(texts), strict=True):
        prompt, added = map(to_bytes, (sample.prompt, sample.added))
        ids = vocabulary.without_spelling(encoded.ids).tolist()
        ends = np.array(encoded.ends, int)[~vocabulary.is_spelling(np.array(encoded.ids, int))] - len(prompt)
        first = int(np.sum(ends <= 0))
        last_places = {end: place for place, end in enumerate(ends[first:].tolist(), 1)}
        cuts = {place: len(to_text(added[:end])) for end, place in last_places.items()}
        splits_word = sample.prompt[-1:].isalnum() and sample.added[:1].isalnum() and ends[first - 1] != 0
        yield ids[:first], [[*ids[first:], vocabulary.end]], cuts if splits_word else {0: 0} | cuts


def _drawn(weights: dict[Opening, float], count: int, rng: np.random.Generator) -> list[Opening]:
    total = sum(weights.values())
    if not total:
        return []
    options = list(weights)
    return [options[index] for index in rng.choice(len(options), count, p=np.array(list(weights.values())) / total)]
