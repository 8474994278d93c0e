"""Openings that have the words of `--include`, each in a place where the model might have written it.

Waiting for a draw that has a rare word takes too long, and pushing the word in garbles the text. So the model writes
drafts, and each place in each draft is weighed by the probability that a missing word comes next there. Places are
drawn by that weight, and the drafts are cut off at them and given the word. This is importance resampling, and it is
repeated for each word. For `refund`:

    draft      I would like a | new card.        opening    I would like a refund
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from maskgan_tf.errors import UserError
from maskgan_tf.inference.options import FEWEST_DRAFTS
from maskgan_tf.inference.tensors import to_text
from maskgan_tf.inference.writing import prose
from maskgan_tf.inference.writing.drafts import Continuation, Drafter, DrawSource


class Opening(NamedTuple):
    """The start of a text."""

    text: str
    tokens: int  # how many it has after the prompt


def openings(
    drafter: Drafter, source: DrawSource, prompt: str, words: Sequence[str], count: int, length: int
) -> list[Opening]:
    """`count` openings of fewer than `length` tokens that have all the `words`, or none if there is no room."""
    forms = list(dict.fromkeys(form for word in words for form in (word, _capitalised(word))))
    ids = dict(zip(forms, drafter.ids([f" {form}" for form in forms]), strict=True))
    if unreadable := [word for word in words if not ids[word]]:
        raise UserError(f"--include names {unreadable[0]!r}, which has no word or mark.")
    rng = np.random.default_rng([source.seed, source.drawn[prompt]])
    size = max(count, FEWEST_DRAFTS)
    label = drafter.graph.vocabulary.label_id(source.sampling.label)

    found = [Opening(prompt, 0)] * size
    for turn in range(len(words)):
        unfinished = [each for each in found if _missing(each.text, words)]
        if not unfinished:
            break
        texts = [each.text for each in unfinished]
        lengths = [length - each.tokens for each in unfinished]
        drafts = drafter.draw(source, texts, lengths, [0] * len(texts), ends_word=turn > 0)
        heads, added, all_cuts = zip(*_read(drafter, drafts), strict=True)
        log_probs = drafter.log_probs(heads, added, [label] * len(texts), [its[0] for its in ids.values()])

        weights: dict[Opening, float] = {}
        for opening, draft, cuts, (table,) in zip(unfinished, drafts, all_cuts, log_probs, strict=True):
            missing = _missing(draft.prompt, words)
            for place, end in cuts.items():
                before = draft.prompt + draft.added[:end]
                takes_capital = prose.is_at_sentence_start(before) and not draft.added[end:].lstrip()[:1].islower()
                for word in _missing(draft.added[:end], missing):
                    form = _capitalised(word) if takes_capital and drafter.graph.tokenizer.unit != "other" else word
                    space = prose.space_between(before, form) if drafter.graph.vocabulary.spaced else ""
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


def _read(drafter: Drafter, drafts: Sequence[Continuation]) -> Iterator[tuple[list, list, dict[int, int]]]:
    """Each draft's tokens that lie in its prompt, the others, and where its `added` can be cut between words.

    A cut is after so many of those others, at so many characters. A draft is read whole, as a word may span both parts.
    """
    vocabulary = drafter.graph.vocabulary
    for draft, encoded in zip(
        drafts, drafter.scorer.encode([each.prompt + each.added for each in drafts]), strict=True
    ):
        prompt, added = (part.encode("utf-8", "surrogateescape") for part in (draft.prompt, draft.added))
        ids = vocabulary.without_spelling(encoded.ids).tolist()
        ends = np.array(encoded.ends, int)[~vocabulary.is_spelling(np.array(encoded.ids, int))] - len(prompt)
        first = int(np.sum(ends <= 0))
        last_places = {end: place for place, end in enumerate(ends[first:].tolist(), 1)}
        cuts = {place: len(to_text(added[:end])) for end, place in last_places.items()}
        splits_word = draft.prompt[-1:].isalnum() and draft.added[:1].isalnum() and ends[first - 1] != 0
        yield ids[:first], [[*ids[first:], vocabulary.end]], cuts if splits_word else {0: 0} | cuts


def _drawn(weights: dict[Opening, float], count: int, rng: np.random.Generator) -> list[Opening]:
    total = sum(weights.values())
    if not total:
        return []
    options = list(weights)
    return [options[index] for index in rng.choice(len(options), count, p=np.array(list(weights.values())) / total)]
