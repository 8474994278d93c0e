"""Texts with blanks as Python sees them: what the runtime takes, and what it reads from the graph's arrays."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from maskgan_tf.inference.graph.fill import FillArrays, ParsedArrays
from maskgan_tf.inference.rank import Proposal
from maskgan_tf.text.blanks import EMPTY
from maskgan_tf.text.utf8 import to_text

Ids = Sequence[int] | np.ndarray


class Cloze(NamedTuple):
    """A text with n blanks whose tokens are hidden from the model, but known, so that it can score them.

    Attributes:
        given: the n + 1 runs of ids around the blanks.
        hidden: the ids in each blank.
        label: the id of its class, or of the end marker for none.
        unlisted: the words that the hidden `<unk>`s stand for, if they are to be scored as those very words.
    """

    given: Sequence[Ids]
    hidden: Sequence[Ids]
    label: int
    unlisted: Sequence[str] = ()

    @classmethod
    def of(cls, parts: Iterable[tuple[Ids, bool]], label: int) -> "Cloze":
        """From runs of ids, each with whether it is hidden.

        >>> Cloze.of([([5], False), ([6, 7], False), ([8], True)], label=0)
        Cloze(given=[[5, 6, 7], []], hidden=[[8]], label=0, unlisted=())
        """
        given: list[list[int]] = [[]]
        hidden = []
        for ids, is_hidden in parts:
            if is_hidden:
                hidden.append(ids)
                given.append([])
            else:
                given[-1] += ids
        return cls(given, hidden, label)

    def within(self, reach: int) -> "Cloze":
        """Without the given ids that lie further than `reach` from every blank.

        >>> Cloze([[1, 2, 3], [4, 5, 6], [7, 8]], [[9], [9]], label=0).within(1).given
        [[3], [4, 6], [7]]
        """
        if not self.hidden or all(len(run) <= reach for run in self.given):
            return self
        first, *middle, last = self.given
        middle = [run if len(run) <= 2 * reach else [*run[:reach], *run[-reach:]] for run in middle]
        return self._replace(given=[first[-reach:], *middle, last[:reach]])

    @property
    def size(self) -> int:
        return sum(map(len, self.given)) + sum(map(len, self.hidden))


class Blank(NamedTuple):
    """One marker of a text.

    Attributes:
        marker: as it was typed.
        pattern: what its word must match, or "".
        owner: the number of the marker that holds its word. That is its own, but for the later gaps of c___tr___ed.
        slots: where its word lies in `Template.tokens`. There is a slot for each token that the word may have.
        is_word: whether it stands for a word, and not for any token.
        follows_opening: whether it touches an opening mark, after which byte pairs have no space.
    """

    marker: str
    pattern: str
    owner: int
    slots: range
    is_word: bool
    follows_opening: bool


class Template(NamedTuple):
    """A parsed text.

    Attributes:
        between: the given text around the markers.
        tokens: int [L], its slots.
        has_open_length: whether some blank can have several lengths.
        unknown: the given words that the model does not know.
        problem: why it cannot be filled, or "". It then has no blanks.
    """

    text: str
    between: list[str]
    blanks: list[Blank]
    tokens: np.ndarray
    has_open_length: bool
    unknown: tuple[str, ...]
    problem: str

    def owners(self) -> list[int]:
        """The numbers of the markers that have slots of their own."""
        return [number for number, blank in enumerate(self.blanks) if blank.owner == number]

    def given_ids(self, hidden: Iterable[int], tokens: np.ndarray) -> list[list[int]]:
        """The runs of `tokens` [L] around the `hidden` markers, for a `Cloze`."""
        edges = [
            edge for number in hidden for edge in (self.blanks[number].slots.start, self.blanks[number].slots.stop)
        ]
        return [run[run != EMPTY].tolist() for run in np.split(tokens, edges)[::2]]


@dataclass
class SearchResult:
    """What is known so far of the fills of one text. The search makes it, and proposers add to it.

    Attributes:
        proposals: the search's come best first, or in the order of their draws.
        tokens: int [proposals, L], the slots of the search's own fills.
        log_total: as `rank` takes it.
        is_whole_text: whether the scores are those of the whole text, and not of the blanks alone.
        unfilled: for each marker, why no word fits it, or "".
        best_tokens: for each marker of one token, the likeliest texts among all listed tokens, with their calibrated
            probabilities; otherwise None.
        problem: why the text has no fill at all, or "".
        has_new_words: whether words that the vocabulary does not list have competed.
    """

    template: Template
    proposals: list[Proposal]
    tokens: np.ndarray
    log_total: float
    is_whole_text: bool
    unfilled: list[str]
    best_tokens: list[list[tuple[str, float]] | None]
    problem: str
    has_new_words: bool = False

    def clozes(self, label: int) -> list[Cloze]:
        """A cloze for each of the search's fills."""
        filled = [number for number in self.template.owners() if not self.unfilled[number]]
        slots = [self.template.blanks[number].slots for number in filled]
        return [
            Cloze(self.template.given_ids(filled, row), [row[its][row[its] != EMPTY].tolist() for its in slots], label)
            for row in self.tokens
        ]


def read_templates(texts: Sequence[str], parsed: ParsedArrays) -> Iterator[Template]:
    """The graph's arrays, text by text."""
    # Lists are quicker to index.
    segments, splits, sizes, patterns, owners = (
        part.tolist() for part in (parsed.segments, parsed.splits, parsed.sizes, parsed.patterns, parsed.owners)
    )
    for row, (text, start, stop) in enumerate(zip(texts, splits, splits[1:], strict=False)):
        problem = to_text(parsed.problem[row])
        first_slots = [0, *itertools.accumulate(sizes[start:stop])]
        blanks = []
        for segment in () if problem else range(start + 1, stop, 2):
            owner = owners[segment] - start
            first = first_slots[owner]
            blank = Blank(
                marker=to_text(segments[segment]),
                pattern=to_text(patterns[segment]),
                owner=owner // 2,
                slots=range(first, first_slots[owner + 1]),
                is_word=bool(parsed.is_word[row, first]),
                follows_opening=bool(parsed.follows_opening[row, first]),
            )
            blanks.append(blank)
        between = list(map(to_text, segments[start:stop:2]))
        unknown = tuple(map(to_text, dict.fromkeys(filter(None, parsed.unknown[row].tolist()))))
        yield Template(text, between, blanks, parsed.tokens[row], bool(parsed.has_open_length[row]), unknown, problem)


def read_results(texts: Sequence[str], arrays: FillArrays, is_whole_text: bool) -> Iterator[SearchResult]:
    """The graph's arrays, text by text. `is_whole_text` says that all were scored so, whatever their blanks."""
    probabilities = arrays.alternative_probabilities.tolist()
    unfilled = list(map(to_text, arrays.unfilled.tolist()))
    for row, template in enumerate(read_templates(texts, arrays.parsed)):
        count = len(template.blanks)
        markers = slice(arrays.parsed.splits[row] + 1, arrays.parsed.splits[row] + 2 * count, 2)
        fills = zip(arrays.blanks[row].tolist(), arrays.scores[row].tolist(), strict=True)
        alternatives = arrays.alternatives[row].T.tolist()  # [M, A]
        yield SearchResult(
            template=template,
            proposals=[
                Proposal(list(map(to_text, blanks[:count])), score, score)
                for blanks, score in fills
                if score > -math.inf
            ],
            tokens=arrays.tokens[row, arrays.scores[row] > -math.inf],
            log_total=float(arrays.log_total[row]),
            is_whole_text=is_whole_text or template.has_open_length,
            unfilled=unfilled[markers],
            best_tokens=[
                list(zip(map(to_text, its_texts), its_probabilities, strict=True)) if len(blank.slots) == 1 else None
                for blank, its_texts, its_probabilities in zip(
                    template.blanks, alternatives, probabilities[markers], strict=False
                )
            ],
            problem=to_text(arrays.problem[row]),
        )
