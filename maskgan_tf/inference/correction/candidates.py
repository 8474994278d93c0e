"""The words that a span may stand for: near words, and words that were run together, split or elided."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from maskgan_tf.inference import work
from maskgan_tf.inference.correction.edits import Edit, EditModel, edits_between
from maskgan_tf.inference.correction.excerpts import words_of
from maskgan_tf.inference.correction.lexicon import WordList

Words = tuple[str, ...]

_NEIGHBOURS = 24
_USUAL_EDITS = 200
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


def readings(all_letters: Iterable[str], lexicon: WordList, usual: EditModel) -> Mapping[str, list[Words]]:
    """For each run of letters, the words that it may be."""
    cuts = {letters: list(_cuts(letters, lexicon)) for letters in work.giving_way(all_letters)}
    parts = {cut.rest: None for its_cuts in cuts.values() for cut in its_cuts if cut.rest}
    near = lexicon.neighbours([*cuts, *parts], _NEIGHBOURS)
    edits = usual.commonest(_USUAL_EDITS)
    found = {}
    for letters, its_cuts in work.giving_way(cuts.items()):
        options = [(letters,), *((word,) for word in near[letters]), *_elided(letters, lexicon)]
        options += _with_edit_undone(letters, edits, lexicon)
        for before, rest, after in its_cuts:
            middles = [(word,) for word in (*near[rest][:_NEIGHBOURS_OF_A_PART], rest)] if rest else [()]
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


def _with_edit_undone(letters: str, edits: Sequence[Edit], lexicon: WordList) -> Iterator[Words]:
    """These reach rare words and compounds, and words that look alike though several letters differ."""
    language = lexicon.language
    may_be_compound = bool(language and language.compounding > _COMPOUNDING) and not lexicon.has_word(letters)
    for right, wrong in edits:
        at = letters.find(wrong)
        while at >= 0:
            word = letters[:at] + right + letters[at + len(wrong) :]
            if (
                lexicon.is_anywhere(word) or (language and may_be_compound and language.as_compound(word))
            ) and word.isalpha():
                yield (word,)
            at = letters.find(wrong, at + 1)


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
