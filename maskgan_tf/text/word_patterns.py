"""Blanks that say something about a word's letters: a tag such as `<w:th????t>`, or a gap such as `th___t`.

All of this is graph code over the P segments of some texts, in which given text and markers take turns (see
`blanks.py`). So the segments before and after a marker are always given text.
"""

from typing import NamedTuple

import tensorflow as tf

from maskgan_tf.text import markers
from maskgan_tf.text.folding import LetterFolding
from maskgan_tf.text.markers import MAX_CHOICE_CHARACTERS, MAX_PATTERN_LETTERS
from maskgan_tf.text.regexes import ELISION, UNSPACED_SCRIPTS
from maskgan_tf.text.spelling import in_capitals
from maskgan_tf.text.strings import cut_around, following, matches, places_in_row, prefix, previous, select, suffix
from maskgan_tf.text.vocabulary import Vocabulary

GAP = "_"  # In a pattern, this stands for the lost letters of a word such as th___t.

_LETTER = rf"(?:[^\PL{UNSPACED_SCRIPTS}]|\p{{Nd}})\pM*"
_LETTERS = f"(?:{_LETTER})+"
_START_OF_WORD = rf"(?:{_LETTERS}['’])*(?:{_LETTERS})?"
_END_OF_WORD = rf"\pM*(?:{_LETTERS})?(?:['’]{_LETTERS})*"
_ONE_CHOICE = r"[\pL\pN\pM'’·.?*\x{200c}\x{200d}-]+"
_MOST_GROUPS = 9  # RE2 can name no more groups in a replacement.

_BAD_PATTERN = (
    f" is not a blank: write one word of at most {MAX_PATTERN_LETTERS} letters, with ? for one lost letter and * for "
    f"any run, as in <w:th????t>; or several such words with | between them, in {MAX_CHOICE_CHARACTERS} characters."
)


class WordPatterns(NamedTuple):
    """The words that must match a pattern. The markers of `c___tr___ed` share one word, which the first one owns."""

    distinct: tf.Tensor  # string [Q]
    number: tf.Tensor  # int32 [P], the place of an owner's pattern in `distinct`, counted from 1; elsewhere 0
    as_typed: tf.Tensor  # string [P], the pattern of each marker's word, or ""
    owner: tf.Tensor  # int32 [P], the segment that owns each segment's word
    is_gap: tf.Tensor  # bool [P], True for a marker inside a word
    problem: tf.Tensor  # string [P], what is wrong with a pattern, or ""


def read(
    given: tf.Tensor, written: tf.Tensor, is_word_marker: tf.Tensor, splits_elisions: bool
) -> tuple[WordPatterns, tf.Tensor]:
    """Finds the patterns. It also returns the given text without the letters that have become part of one.

    Args:
        given, written: string [P], the given text and the markers. Each is "" at the other's segments.
        is_word_marker: bool [P], True for `___` and its other spellings.
        splits_elisions: whether the `l'` of `l'amour` is a word of its own.
    """
    given, with_gaps, owner = _join_gaps(_without_brackets(given, is_word_marker), is_word_marker, splits_elisions)
    is_gap = with_gaps != ""
    is_tag = matches(written, markers.PATTERN_MARKER)
    in_tag = tf.strings.regex_replace(written, r"^...\s*|\s*>$", "")
    pattern = tf.where(is_tag, tf.strings.regex_replace(in_tag, r"\s*\|\s*", "|"), with_gaps)

    is_misspelt = is_tag & ~matches(pattern, rf"{_ONE_CHOICE}(?:\|{_ONE_CHOICE})*")
    is_bad = is_misspelt | _is_too_long(pattern)
    problem = tf.where(is_bad, as_marker(pattern, is_gap) + _BAD_PATTERN, "")

    is_owner = owner == tf.range(tf.size(owner))
    distinct, number = tf.unique(tf.concat([[""], tf.where(is_owner & ~is_bad, pattern, "")], 0))
    return WordPatterns(distinct[1:], number[1:], pattern, owner, is_gap, problem), given


def as_marker(patterns: tf.Tensor, is_gap: tf.Tensor) -> tf.Tensor:
    """How a message names each pattern."""
    shortened = tf.strings.regex_replace(patterns, r"(?s)^(.{40}).+", r"\1…")
    return tf.where(is_gap, tf.strings.regex_replace(shortened, GAP, "___"), "<w:" + shortened + ">")


def with_wildcards(patterns: tf.Tensor) -> tf.Tensor:
    """The patterns with each gap written as "one letter or more"."""
    return tf.strings.regex_replace(patterns, GAP, "?*")


def _is_too_long(patterns: tf.Tensor) -> tf.Tensor:
    spelt_out = with_wildcards(patterns)
    has_long_word = matches(spelt_out, f".*[^|]{{{MAX_PATTERN_LETTERS + 1}}}.*")
    has_many_gaps = matches(patterns, f"(?:.*{GAP}){{{_MOST_GROUPS + 1}}}.*")
    return has_long_word | has_many_gaps | (tf.strings.length(spelt_out, unit="UTF8_CHAR") > MAX_CHOICE_CHARACTERS)


def _without_brackets(given: tf.Tensor, is_word_marker: tf.Tensor) -> tf.Tensor:
    """Editors write `ca[___]`. The model reads that as `ca___`, and the brackets stay in the output."""
    before = previous(given)
    after = following(given)
    is_bracketed = is_word_marker & matches(before, r".*\[") & matches(after, r"\].*")
    is_bracketed &= matches(before, rf".*{_LETTER}\[") | matches(after, rf"\]{_LETTER}.*")
    given = tf.where(following(is_bracketed), tf.strings.regex_replace(given, r"\[$", ""), given)
    return tf.where(previous(is_bracketed), tf.strings.regex_replace(given, r"^\]", ""), given)


def _join_gaps(given: tf.Tensor, is_word_marker: tf.Tensor, splits_elisions: bool) -> tuple[tf.Tensor, ...]:
    """Joins each word marker to the letters that it touches.

    Returns:
        By segment: the given text without those letters; a marker's whole word, with a GAP for each of its markers, or
        "" if it touches no letter; and the first marker of that word, or else the segment itself.
    """
    # A marker is a gap if it touches a letter. An apostrophe is not enough: ___'s is a whole word and an ending.
    touches_before = matches(previous(suffix(given, _START_OF_WORD)), ".*[^'’]")
    touches_after = matches(following(prefix(given, _END_OF_WORD)[0]), "[^'’].*")
    is_gap = is_word_marker & (touches_before | touches_after)

    # Given text that follows a gap starts with the end of that gap's word.
    word_end, rest = prefix(given, _END_OF_WORD)
    word_end = tf.where(previous(is_gap), word_end, "")
    given = tf.where(previous(is_gap), rest, given)
    lies_inside_word = previous(is_gap) & following(is_gap) & (given == "")  # The `tr` of c___tr___ed.

    # What is left of given text that precedes a gap ends with the start of that gap's word.
    word_start = tf.where(following(is_gap), suffix(given, _START_OF_WORD), "")
    if splits_elisions:
        word_start = tf.strings.regex_replace(word_start, f"^{ELISION}", "")
    kept = tf.strings.length(given) - tf.strings.length(word_start)
    given = tf.strings.substr(given, tf.zeros_like(kept), kept)

    # Number the words, and join the parts that each of their gaps brings.
    word = tf.cumsum(tf.cast(is_gap & ~previous(lies_inside_word), tf.int32))
    parts = tf.where(is_gap, previous(word_start) + GAP + following(word_end), "")
    words = tf.gather(tf.strings.unsorted_segment_join(parts, word, tf.size(given)), word)
    segment = tf.range(tf.size(given))
    first_gap = tf.gather(tf.math.segment_min(segment, word), word)
    return given, tf.where(is_gap, words, ""), tf.where(is_gap, first_gap, segment)


def keep_typed_letters(
    patterns: WordPatterns, folding: LetterFolding, vocabulary: Vocabulary, segments: tf.Tensor
) -> tf.Tensor:
    """Rewrites K fills, string [P, K], in which the owner of each pattern holds its whole word.

    A gap then holds only its own letters: `ough` for `th___t`. A tag holds the word with the letters as they were
    typed: `Chapter` for `<w:Cha?ter>`.
    """
    segments = _retype_tags(patterns, folding, segments)
    segments = _cut_out_gaps(patterns, folding, segments)
    is_in_capitals = matches(patterns.as_typed, r"\P{Ll}*") & matches(patterns.as_typed, r".*[^|]\p{Lu}.*")
    return tf.where(is_in_capitals[:, None], in_capitals(segments, vocabulary), segments)


def _as_regex(folded: tf.Tensor) -> tf.Tensor:
    """RE2 does not know that İ is a capital i, and a word may come with either apostrophe. So those match anything."""
    return tf.strings.regex_replace(folded, "[iı']", ".")


def _cut_out_gaps(patterns: WordPatterns, folding: LetterFolding, segments: tf.Tensor) -> tf.Tensor:
    gap = select(tf.range(tf.size(patterns.owner)), patterns.is_gap)  # [G]
    owner = tf.gather(patterns.owner, gap)
    typed = tf.gather(patterns.as_typed, gap)
    regexes = "(?i)^ ?" + tf.strings.regex_replace(_as_regex(folding(typed)), GAP, "([^ ]+?)") + " ?$"
    groups = "\\" + tf.strings.as_string((gap - owner) // 2 + 1)
    words = tf.gather(segments, owner)  # [G, K]
    letters = _rewritten(words, folding, tf.range(tf.size(gap)), regexes, groups)
    opens_word = (gap == owner) & matches(typed, f"{GAP}.*")
    letters = tf.where(opens_word[:, None], letters, tf.strings.lower(letters, "utf-8"))
    return tf.tensor_scatter_nd_update(segments, gap[:, None], letters)


def _retype_tags(patterns: WordPatterns, folding: LetterFolding, segments: tf.Tensor) -> tf.Tensor:
    """A choice that is typed in plain small letters asks for nothing, and keeps the capitals that its place needs."""
    parts = cut_around(tf.where(patterns.is_gap, "", patterns.as_typed), r"[^|]+")
    segment, column = places_in_row(parts)
    folded = folding(parts.values)
    has_few_runs = ~matches(parts.values, rf"(?:.*[?*][^?*]){{{_MOST_GROUPS}}}.*")
    is_retyped = (column % 2 == 1) & (folded != parts.values) & has_few_runs
    segment = select(segment, is_retyped)  # [C], for the C choices to retype
    typed = cut_around(select(parts.values, is_retyped), "[?*]+")

    # Each run of wildcards becomes a group in the regex, and that group's number in the replacement.
    regexes = tf.strings.regex_replace(_as_regex(select(folded, is_retyped)), "[?*]+", r"(\0)")
    regexes = tf.strings.regex_replace(tf.strings.regex_replace(regexes, r"\?", "."), r"\*", ".*")
    choice, column = places_in_row(typed)
    numbered = tf.where(column % 2 == 1, "\\" + tf.strings.as_string(column // 2 + 1), typed.values)
    replacements = tf.strings.unsorted_segment_join(numbered, choice, tf.size(segment))

    space_before, words = prefix(segments, " ?")
    space_after = suffix(words, " ?")
    words = tf.strings.regex_replace(words, " $", "")
    return space_before + _rewritten(words, folding, segment, "(?i)^" + regexes + "$", replacements) + space_after


def _rewritten(
    words: tf.Tensor, folding: LetterFolding, rows: tf.Tensor, regexes: tf.Tensor, replacements: tf.Tensor
) -> tf.Tensor:
    """Applies each of the `regexes` [R] to one of the `rows` [R] of string [N, K]."""

    def rewrite_one(at: tf.Tensor, words: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        row = words[rows[at]]
        # A word such as `straße` matches the typed `strass` only in its folded form.
        folded = folding(row)
        needs_folding = ~tf.strings.regex_full_match(row, regexes[at])
        row = tf.where(needs_folding & tf.strings.regex_full_match(folded, regexes[at]), folded, row)
        row = tf.strings.regex_replace(row, regexes[at], replacements[at])
        return at + 1, tf.tensor_scatter_nd_update(words, rows[at][None, None], row[None])

    return tf.while_loop(lambda at, _: at < tf.size(rows), rewrite_one, (0, words))[1]
