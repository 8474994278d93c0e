"""The words that a span may stand for: near words, and words that were run together, split or elided."""

import collections
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from maskgan_tf.inference import work
from maskgan_tf.inference.correction.edits import LONGEST_EDIT, Edit, EditModel, edits_between
from maskgan_tf.inference.correction.excerpts import words_of
from maskgan_tf.inference.correction.lexicon import WordList

Words = tuple[str, ...]

_NEIGHBOURS = 24
_USUAL_EDITS = 200
_NEIGHBOURS_OF_A_JOIN = 6
_NEIGHBOURS_OF_A_PART = 3
_CUTS = 2  # How many places to try, from each end, between words that are spelt rightly and one that is not.
_LETTER_COST = 2.5  # In log-probability, of a letter that is still to be explained.
_SHORTEST_PART = 4
_COMPOUNDING = 0.3  # Of a language that makes new compounds freely.


class Candidate(NamedTuple):
    words: Words  # none for a speck
    edits: tuple[Edit, ...]  # none if the spelling is right as it stands

    @classmethod
    def of(cls, spelling: str, *words: str) -> "Candidate":
        return cls(words, edits_between(" ".join(words), spelling))


class _Cut(NamedTuple):
    """Letters that spell no word, between those that do."""

    before: Words
    rest: str
    after: Words = ()


def readings(
    all_letters: Iterable[str], tokens: Container[str], lexicon: WordList, usual: EditModel
) -> Mapping[str, list[Words]]:
    """For each run of letters, the words that it may be.

    One that is not among the `tokens` has been joined or cut. That is one error already, so fewer words can explain it.
    """
    cuts = {letters: list(_cuts(letters, lexicon)) for letters in work.giving_way(all_letters)}
    parts = {cut.rest: None for its_cuts in cuts.values() for cut in its_cuts if cut.rest}
    joins = (letters for letters in cuts if letters not in tokens)
    near = lexicon.neighbours((letters for letters in cuts if letters in tokens), _NEIGHBOURS)
    near |= lexicon.neighbours(joins, _NEIGHBOURS_OF_A_JOIN)
    near_parts = lexicon.neighbours(parts, _NEIGHBOURS_OF_A_PART, only_common=not _makes_compounds(lexicon))
    read_as = collections.defaultdict(list)
    for right, wrong in usual.commonest(_USUAL_EDITS):
        read_as[wrong].append(right)
    found = {}
    for letters, its_cuts in work.giving_way(cuts.items()):
        options = [(letters,), *((word,) for word in near[letters]), *_elided(letters, lexicon)]
        options += _with_edit_undone(letters, read_as, lexicon)
        for before, rest, after in its_cuts:
            middles = [(word,) for word in (*near_parts[rest], rest)] if rest else [()]
            for words in ((*before, *middle, *after) for middle in middles):
                is_compound = len(words) == 2 and min(map(len, words)) >= _SHORTEST_PART
                options += [] if words[0].endswith("'") else [words]
                options += [("".join(words),)] if is_compound or words[0].endswith("'") else []
        found[letters] = list(dict.fromkeys(options))
    return found


def without_gaps(spelling: str) -> str:
    return "".join(words_of(spelling))


def is_cut_at_gap(spelling: str, words: Words) -> bool:
    """Whether these words part the joined tokens where they were parted, as another path does."""
    edits = edits_between(" ".join(words), spelling)
    gaps = sum(not (character.isalnum() or character == "'") for character in spelling)
    dropped = sum(not character.isalnum() for _, wrong in edits for character in wrong)
    replaced = any(right == " " and wrong and not wrong.isalnum() for right, wrong in edits)
    return len(words) > 1 and (dropped < gaps or replaced)


def _makes_compounds(lexicon: WordList) -> bool:
    return bool(lexicon.language and lexicon.language.compounding > _COMPOUNDING)


def _with_edit_undone(letters: str, read_as: Mapping[str, Sequence[str]], lexicon: WordList) -> list[Words]:
    """These reach rare words and compounds, and words that look alike though several letters differ.

    `read_as` gives the true letters that each of the usual wrong ones may stand for.
    """
    words = dict.fromkeys(
        letters[:start] + right + letters[end:]
        for start in range(len(letters))
        for end in range(start + 1, min(start + LONGEST_EDIT, len(letters)) + 1)
        for right in read_as.get(letters[start:end], ())
    )
    found = list(filter(lexicon.is_anywhere, words))
    if lexicon.language and _makes_compounds(lexicon) and not lexicon.has_word(letters):
        found += filter(lexicon.language.as_compound, words)
    return [(word,) for word in found if word.isalpha()]


def _elided(letters: str, lexicon: WordList) -> Iterator[Words]:
    """An elided word and its apostrophe may be lost, or be misread as a letter or two."""
    if lexicon.language and lexicon.language.elisions:
        for rest in (letters[size:].removeprefix("'") for size in (1, 2, 3)):
            if rest and "'" not in rest and lexicon.may_come_in(rest):
                yield from ((f"{head}'{rest}",) for head in lexicon.language.elisions)


def _cuts(letters: str, lexicon: WordList) -> Iterator[_Cut]:
    for head in lexicon.language.elisions if lexicon.language else ():
        if letters.startswith(head) and (rest := letters.removeprefix(head).removeprefix("'")):
            yield _Cut((f"{head}'",), rest)
    for from_end in () if lexicon.has_word(letters) else (False, True):
        found = lexicon.segmentations(letters, from_end)
        if not from_end and len(found.get(len(letters), (0, ()))[1]) > 1:
            yield _Cut(found[len(letters)][1], "")
        merits = {size: score + _LETTER_COST * size for size, (score, _) in found.items()}
        sizes = [size for size in found if 2 <= size <= len(letters) - 3 and merits[size] > -2 * _LETTER_COST]
        for size in sorted(sizes, key=merits.__getitem__)[-_CUTS:]:
            yield _Cut((), letters[:-size], found[size][1]) if from_end else _Cut(found[size][1], letters[size:])
