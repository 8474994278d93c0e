"""Fills `<m:sentence>`, around a filler of the other blanks."""

import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator

from maskgan_tf.errors import UserError, WorkLimitError
from maskgan_tf.inference import results
from maskgan_tf.inference.filling.filler import Filler
from maskgan_tf.inference.options import BETTER_WRITER, Decoding
from maskgan_tf.inference.propose.sentences import SentenceProposer
from maskgan_tf.inference.rank import RankedFill, rank
from maskgan_tf.inference.results import Alternative, Fill, Result
from maskgan_tf.text import markers

_MARKER = re.compile(f"({markers.DEFAULT_MARKER})")
_SENTENCE = re.compile(markers.SENTENCE_MARKER)
_CANNOT = (
    "This model cannot write a whole sentence for <m:sentence>. Write <m:4-12> for some words, or train a model with "
    f"--pretrained={BETTER_WRITER}."
)


class SentenceFiller:
    """The other blanks are filled first, and then each sentence in turn."""

    def __init__(self, filler: Filler, proposer: SentenceProposer | None, decoding: Decoding) -> None:
        """A model that cannot write has no `proposer`."""
        self._filler = filler
        self._proposer = proposer
        self._decoding = decoding

    def __call__(self, texts: Iterable[str]) -> Iterator[Result]:
        if self._decoding.blank:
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
        if others.error or not self._proposer:
            return failed
        try:
            fills = self._fills(_MARKER.split(text), others.fills[0])
        except WorkLimitError:
            raise
        except UserError as error:
            return dataclasses.replace(failed, error=str(error))
        notices = others.notices if others.fills[0].blanks else self._proposer.notices(self._decoding)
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
        found: list[RankedFill] = []
        for place in places:
            ranked = self._sentences("".join(segments[:place]), "".join(segments[place + 1 :]))
            alternatives[place] = results.ranked_alternatives((each.blanks[0], each.probability) for each in ranked)
            found = []
            for each in ranked[: self._decoding.num_fills]:
                blanks = [*segments[1:place:2], *each.blanks, *segments[place + 2 :: 2]]
                found.append(RankedFill(blanks, score + each.score, probability * each.probability))
            segments[place] = ranked[0].blanks[0]
            score = found[0].score
            probability = found[0].probability
        listed = [alternatives[place] for place in sorted(alternatives)]
        unfilled = tuple(other_places[number] // 2 for number in others.unfilled)
        fills = (each.as_fill(segments[::2], listed, others.unknown) for each in found)
        return [dataclasses.replace(fill, unfilled=unfilled) for fill in fills]

    def _sentences(self, before: str, after: str) -> list[RankedFill]:
        """Those that could stand between two texts, best first. None is likelier than one that is ranked above it."""
        assert self._proposer
        ranked = rank(*self._proposer(before, after, self._decoding))
        probabilities = itertools.accumulate((each.probability for each in ranked), min)
        return [each._replace(probability=p) for each, p in zip(ranked, probabilities, strict=True)]
