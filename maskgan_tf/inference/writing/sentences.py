"""Fills `<m:sentence>`: the model writes several sentences, and they are ranked by how well each leads to the next."""

import dataclasses
import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from maskgan_tf.errors import UserError, WorkLimitError
from maskgan_tf.inference import results
from maskgan_tf.inference.filling.runner import SearchRunner, seed_of
from maskgan_tf.inference.options import SENTENCE_TOKENS, Decoding
from maskgan_tf.inference.results import Alternative, Fill, Result, ScoredBlanks
from maskgan_tf.inference.tensors import is_unicode
from maskgan_tf.inference.writing import prose
from maskgan_tf.inference.writing.drafts import Drafter, DrawSource
from maskgan_tf.inference.writing.writer import BETTER_WRITER
from maskgan_tf.text import markers

Filler = Callable[[Iterable[str]], Iterator[Result]]

_MARKER = re.compile(f"({markers.DEFAULT_MARKER})")
_SENTENCE = re.compile(markers.SENTENCE_MARKER)
_FEWEST_WORDS = 3
_TRIES = 3
_NEXT_TOKENS = 16  # Of the text after the blank, so many count.
_FLUENCY_WEIGHT = 2.0  # Of a sentence's mean log-probability, beside the log-probability of what follows it.
_PAIRS = (("(", ")"), ("[", "]"), ("“", "”"))

_CANNOT = (
    "This model cannot write a whole sentence for <m:sentence>. Write <m:4-12> for some words, or train a model with "
    f"--pretrained={BETTER_WRITER}."
)
_NONE_FOUND = "The model wrote no whole sentence that fits <m:sentence>. Write <m:4-12> for some words."


class _Sentence(NamedTuple):
    text: str
    score: float  # what it is ranked by
    probability: float


class SentenceFiller:
    """Adds `<m:sentence>` to a filler of the other blanks. Those are filled first, and then each sentence in turn."""

    def __init__(
        self, filler: Filler, drafter: Drafter, runner: SearchRunner, decoding: Decoding, is_able: bool
    ) -> None:
        self._filler = filler
        self._drafter = drafter
        self._runner = runner
        self._decoding = decoding
        self._is_able = is_able

    def __call__(self, texts: Iterable[str]) -> Iterator[Result]:
        if self._decoding.blank or self._decoding.notation:
            return self._filler(texts)
        originals, again = itertools.tee(texts)
        others = self._filler(_SENTENCE.sub(" ", text) for text in again)
        return (
            self._with_sentences(text, result) if _SENTENCE.search(text) else result
            for result, text in zip(others, originals, strict=True)
        )

    def _with_sentences(self, text: str, others: Result) -> Result:
        """`others` is the result for the text without its blanks for sentences."""
        failed = Result(text, [], others.unknown, others.error or _CANNOT)
        if others.error or not self._is_able or not is_unicode(text):
            return failed
        self._runner.cost.charge_sentences(text, self._decoding)
        try:
            fills = self._fills(_MARKER.split(text), others.fills[0])
        except WorkLimitError:
            raise
        except UserError as error:
            return dataclasses.replace(failed, error=str(error))
        notices = others.notices if others.fills[0].blanks else self._runner.allowed_words(self._decoding).notices
        return Result(text, fills, others.unknown, notices=notices)

    def _fills(self, segments: list[str], others: Fill) -> list[Fill]:
        """`segments` has given text and markers in turn. The fills differ in their last sentence."""
        places = [place for place in range(1, len(segments), 2) if _SENTENCE.fullmatch(segments[place])]
        other_places = sorted(set(range(1, len(segments), 2)) - set(places))
        alternatives: dict[int, list[Alternative]] = dict(zip(other_places, others.alternatives, strict=True))
        filled = dict(zip(other_places, others.blanks, strict=True)) | dict.fromkeys(places, "")
        segments = [filled.get(place, segment) for place, segment in enumerate(segments)]

        score = others.score
        probability = 1.0 if others.probability is None else others.probability
        found: list[ScoredBlanks] = []
        for place in places:
            ranked = self._sentences("".join(segments[:place]), "".join(segments[place + 1 :]))
            alternatives[place] = results.ranked_alternatives((each.text, each.probability) for each in ranked)
            found = []
            for each in ranked[: self._decoding.num_fills]:
                blanks = [*segments[1:place:2], each.text, *segments[place + 2 :: 2]]
                found.append(ScoredBlanks(blanks, score + each.score, probability * each.probability, others.unknown))
            segments[place] = ranked[0].text
            score = found[0].score
            probability = found[0].probability
        listed = [alternatives[place] for place in sorted(alternatives)]
        unfilled = tuple(other_places[number] // 2 for number in others.unfilled)
        return [dataclasses.replace(each.as_fill(segments[::2], listed), unfilled=unfilled) for each in found]

    def _sentences(self, before: str, after: str) -> list[_Sentence]:
        """The sentences that could stand between two texts, best first."""
        drafter = self._drafter
        texts = self._candidates(before, after)
        prompt, following, *written = drafter.ids([before, after, *texts])
        following = following[:_NEXT_TOKENS]
        label = drafter.graph.vocabulary.label_id(self._decoding.label)
        (tables,) = drafter.log_probs([prompt], [[ids + following for ids in written]], [label])
        own = np.array([table[: len(ids), 0].sum() for table, ids in zip(tables, written, strict=True)], float)
        leads_on = np.array([table[:, 0].sum() for table in tables], float) - own
        scores = leads_on + _FLUENCY_WEIGHT * own / [len(ids) for ids in written]
        # By Bayes' rule, with the draws' mean for the probability of what follows.
        posteriors = np.exp(own + leads_on - np.logaddexp.reduce(leads_on) + math.log(len(texts)))
        # A fill is never likelier than one that is ranked above it.
        order = np.argsort(-scores)
        probabilities = np.minimum.accumulate(posteriors[order]) / max(posteriors.sum(), 1)
        return [
            _Sentence(_fitted(texts[index], after), float(scores[index]), float(probability))
            for index, probability in zip(order, probabilities, strict=True)
        ]

    def _candidates(self, before: str, after: str) -> list[str]:
        decoding = self._decoding
        seed = seed_of(decoding) if decoding.method == "sample" else decoding.seed or 0
        source = DrawSource(decoding, self._runner.allowed_words(decoding).mask, seed)
        neighbours = prose.sentences(before)[-1:] + prose.sentences(after)[:1]
        length = min(SENTENCE_TOKENS, max(self._drafter.graph.window, SENTENCE_TOKENS // 2))
        found: dict[str, None] = {}
        for _ in range(_TRIES):
            drafts = self._drafter.draw(source, [before], [length], [length], decoding.sentences, one_sentence=True)
            for draft in drafts:
                if _is_one_sentence(draft.added) and not any(prose.repeats(draft.added, each) for each in neighbours):
                    found[draft.added] = None
            if len(found) >= decoding.num_fills:
                break
        if not found:
            raise UserError(_NONE_FOUND)
        return list(found)


def _is_one_sentence(text: str) -> bool:
    is_closed = text.count('"') % 2 == 0 and all(text.count(left) == text.count(right) for left, right in _PAIRS)
    is_whole = len(prose.sentences(text)) == 1 and prose.last_sentence_end(text) == len(text) and "\n" not in text
    opens_well = re.match(r"\s*[\w\"“«¿¡(]", text) is not None
    return is_whole and is_closed and opens_well and len(prose.words(text)) >= _FEWEST_WORDS


def _fitted(sentence: str, after: str) -> str:
    """Without its last mark if the user typed one after the blank, and apart from a word that follows directly."""
    if after[:1] in (".", "!", "?"):
        return sentence.rstrip(".!?")
    return sentence + prose.space_between(sentence, after)
