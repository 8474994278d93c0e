"""Proposes the fills that a user gives, so that they can be ranked."""

import dataclasses
import itertools

from maskgan_tf.errors import UserError
from maskgan_tf.inference.options import Decoding
from maskgan_tf.inference.rank import Proposal
from maskgan_tf.inference.runtime import EncodedText, Runtime, refusal
from maskgan_tf.inference.templates import Cloze, SearchResult, Template
from maskgan_tf.text.word_patterns import GAP


def given_fills(runtime: Runtime, text: str, fills: list[list[str]], decoding: Decoding) -> SearchResult:
    """Each of the `fills` has a string for every marker of the text.

    >>> found = given_fills(runtime, "The plot was ___.", [["good"], ["splendid"]], Decoding())
    >>> [(each.blanks, each.is_new) for each in found.proposals]
    [(['good'], False), (['splendid'], True)]
    """
    vocabulary = runtime.vocabulary
    label = vocabulary.label_id(decoding.label)
    template = runtime.parse(text, decoding.blank)
    if template.problem:
        raise refusal(text, template.problem)
    encoded = _encode(runtime, template, fills)

    # Only the search knows the probability of all that could fill the blanks.
    lengths = {tuple(len(vocabulary.without_spelling(each.ids)) for each in fill) for fill in encoded}
    whole_text = template.has_open_length or len(lengths) > 1
    (found,) = runtime.search([text], decoding, runtime.classes.fill, whole_text=whole_text)

    given = template.given_ids(template.owners(), template.tokens)
    unlisted = [[word for each in fill for word in each.unlisted(vocabulary.unknown)] for fill in encoded]
    clozes = (
        Cloze(given, [each.ids for each in fill], label, its) for fill, its in zip(encoded, unlisted, strict=True)
    )
    scores = runtime.scores(clozes, found.is_whole_text).tolist()
    proposals = []
    seen = set()
    for strings, score, its_unlisted, fill in zip(fills, scores, unlisted, encoded, strict=True):
        is_new = bool(its_unlisted) and tuple(strings) not in seen
        proposals.append(Proposal(strings, score, score, is_new, _unreadable(fill)))
        seen.add(tuple(strings))
    return dataclasses.replace(found, proposals=proposals, unfilled=[""] * len(template.blanks))


def _encode(runtime: Runtime, template: Template, fills: list[list[str]]) -> list[list[EncodedText]]:
    """The tokens of each word of each fill."""
    markers = len(template.blanks)
    for strings in fills:
        if not strings or len(strings) != markers or not all(strings):
            raise UserError(f"The text has {markers} blanks, so each fill needs that many parts; got {strings}.")
    owners = template.owners()
    columns = [_words(runtime, template, number, fills) for number in owners]
    words = [(number, word) for row in zip(*columns, strict=True) for number, word in zip(owners, row, strict=True)]
    openings = [_opening(runtime, template, number, word) for number, word in words]
    bracket, *encoded = runtime.encode(
        ["(", *(opening + word for opening, (_, word) in zip(openings, words, strict=True))]
    )

    tokens = []
    for (_, word), opening, each in zip(words, openings, encoded, strict=True):
        tokens.append(EncodedText._make(field[len(bracket.ids) * (opening == "(") :] for field in each))
        if not tokens[-1].ids:
            raise UserError(f"{word!r} is no fill: it has no word or mark.")
    return [tokens[first : first + len(owners)] for first in range(0, len(tokens), len(owners) or 1)]


def _words(runtime: Runtime, template: Template, number: int, fills: list[list[str]]) -> list[str]:
    """What the model is to read in one blank of each fill: with the letters around it, if it is inside a word."""
    pattern = template.blanks[number].pattern
    if GAP in pattern:
        typed = pattern.split(GAP)
        gaps = ([*strings[number : number + len(typed) - 1], ""] for strings in fills)
        return ["".join(itertools.chain(*zip(typed, lost, strict=True))) for lost in gaps]
    words = [strings[number] for strings in fills]
    if pattern:
        (fit,) = runtime.matches([word.strip() for word in words], [pattern])
        if not fit.all():
            raise UserError(f"{words[fit.argmin()]!r} does not fit <w:{pattern}>.")
    return words


def _opening(runtime: Runtime, template: Template, number: int, word: str) -> str:
    """What to encode before a word, so that it gets the tokens that it would have in its place."""
    blank = template.blanks[number]
    # Byte pairs read a first word as if after a space, so one that touches a mark is read after a stand-in.
    if blank.follows_opening and word[0].isalnum():
        return "("
    # To a pretrained model, the space before a word is part of it.
    before = template.between[number]
    if GAP in blank.pattern:
        before = before.removesuffix(blank.pattern.split(GAP)[0])
    return " " if runtime.tokenizer.unit == "words" and before[-1:].isspace() else ""


def _unreadable(fill: list[EncodedText]) -> tuple[str, ...]:
    return tuple(word for each in fill for word, known in zip(each.words, each.known, strict=True) if not known)
