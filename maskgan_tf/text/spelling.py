"""Writing tokens as text: where the spaces go, and the capitals. All in the graph.

Each question has a plain rule, and exceptions that `conventions.py` learns from the corpus. An exception is stored
under a key that names some of the tokens nearby, each as itself or as its shape. The join between `.` and `js` in
"node.js and" has these keys, among others, and the last one that is stored decides:

    "0 . <word>"    "1 <word> . <word>"    "4 node . <word>"    "7 . js"

Vocabularies store the keys, so their form and their numbers must not change.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import tensorflow as tf

from maskgan_tf.text.strings import matches, prefix, replaced, table_of
from maskgan_tf.text.vocabulary import CONTINUATION, END, Vocabulary

ELIDED = r"\pL+['’]"  # l', which touches the next word
ENDING = r"'\pL+"  # RoBERTa's 's, which touches the word before
# How many tokens before a token, and after it, have a say in how it is written, once quotes have their sides.
REACH_BEFORE = 3
REACH_AFTER = 1
UNSPACED_CJK = {"0 <cjk> <cjk>": True}  # As `Vocabulary.joins`: no space between Chinese or Japanese tokens.

_START = "<start>"
# A token's shape is the last of these that it matches.
_SHAPES = {
    "<number>": r".*\pN.*",
    "<word>": r".*\pL.*",
    "<letter>": r"[b-hj-zB-HJ-Z]",  # An initial, as in U.S.
    "<word>.": r".*\pL.*[.!?]",  # Where only spaces cut the text.
    "<elided>": ELIDED,
    "<cjk>": r"[\p{Han}\p{Hiragana}\p{Katakana}ー]+",
}
_TAKES_APOSTROPHE = r"\pL+(?:[^aisu]s|\pLin)"  # the kids' toys, goin' home
_OPENING = r"(?:[(\[{«“‘„¿¡*_]|\S*<opens>)"
_CLOSING = r"(?:[)\]}»”’]|\S*<closes>)"
# Over the shapes of the three tokens before a word. `"Who?" she asked` goes on after the quote; `"No." She left` stops.
_SENTENCE_END = rf"\S*[.!?…]|\.\S*<closes>|\. {_CLOSING}(?: {_CLOSING})?|[!?] [)\]]"
_SENTENCE_BREAK = f"(?:.* )?(?:{_START}|{_SENTENCE_END})(?: {_OPENING})*"


class TokenContext(NamedTuple):
    """The N tokens of some texts, end to end, as the rules see them."""

    tokens: tf.Tensor  # string [N]; a straight quote has "<opens>" or "<closes>" added
    shapes: tf.Tensor  # string [N], a name from `_SHAPES`, or the mark itself
    place: tf.Tensor  # int32 [N], counted from the start of the token's text or line

    @classmethod
    def of(cls, tokens: tf.Tensor, opens_text: tf.Tensor) -> "TokenContext":
        """From tokens as the vocabulary lists them, string [N], and bool [N], True for each text's first."""
        distinct, index = tf.unique(tokens)  # Patterns are slow, and most tokens are repeats.
        shapes = distinct
        for name, pattern in _SHAPES.items():
            shapes = tf.where(matches(distinct, pattern), name, shapes)
        place = tf.range(tf.size(tokens)) - _run_starts(opens_text | (tf.roll(tokens, 1, 0) == END))
        sides = _quote_sides(lambda pattern: tf.gather(matches(distinct, pattern), index), place)
        return cls(tokens + sides, tf.gather(shapes, index) + sides, place)

    def before(self, values: tf.Tensor, distance: int) -> tf.Tensor:
        """For each token, the entry of string [N] that far before it in its line."""
        return tf.where(self.place < distance, _START, tf.roll(values, distance, 0))

    def after(self, values: tf.Tensor) -> tf.Tensor:
        """For each token, the next entry of string [N] in its line."""
        return tf.where(tf.roll(self.place, -1, 0) == 0, END, tf.roll(values, -1, 0))

    def join_keys(self) -> list[tf.Tensor]:
        """The keys of the join before each token, string [N] each, from general to specific. None holds two words."""
        far_left = self.before(self.shapes, 2)
        left = self.before(self.shapes, 1)
        right = self.shapes
        far_right = self.after(self.shapes)
        return _numbered(
            (left, right),
            (far_left, left, right),
            (left, right, far_right),
            (far_left, left, right, far_right),
            (self.before(self.tokens, 2), left, right),
            (left, right, self.after(self.tokens)),
            (self.before(self.tokens, 1), right),
            (left, self.tokens),
        )

    def capital_keys(self, spaces: tf.Tensor) -> list[tf.Tensor]:
        """The keys of each token's first letter, given whether a space stands before it."""
        far_left = self.before(self.shapes, 2)
        left = self.before(self.shapes, 1) + tf.where(spaces, " <space>", "")
        return _numbered((far_left, left), (self.before(self.tokens, 2), left), (far_left, left, self.tokens))

    def opens_sentence(self, spaces: tf.Tensor) -> tf.Tensor:
        """bool [N], by the plain rule, given whether a space stands before each token."""
        shapes_before = [self.before(self.shapes, distance) for distance in range(REACH_BEFORE, 0, -1)]
        inside_name = ~spaces & (shapes_before[-1] == ".")  # node.js
        return matches(tf.strings.join(shapes_before, " "), _SENTENCE_BREAK) & ~inside_name


def _numbered(*levels: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    return [tf.strings.join([str(level), *parts], " ") for level, parts in enumerate(levels)]


def names_a_word(key: str) -> bool:
    """Whether a key holds a word or a number, beside marks and shapes."""
    return any(character.isalnum() for character in re.sub(r"^\d+|<[a-z]+>", "", key))


def _table_of_exceptions(exceptions: Mapping[str, bool]) -> tf.lookup.StaticHashTable:
    return table_of({key: 1 if yes else -1 for key, yes in exceptions.items()}, 0)


def _decide(keys: list[tf.Tensor], exceptions: tf.lookup.StaticHashTable, by_rule: tf.Tensor) -> tf.Tensor:
    """bool [N]: what the last stored key says, or else the rule."""
    stored = exceptions.lookup(tf.stack(keys))  # [keys, N]: 1 for yes, -1 for no, 0 if absent
    outweighs_earlier = tf.constant([[2**level] for level in range(len(keys))])
    vote = tf.reduce_sum(stored * outweighs_earlier, axis=0)
    return tf.where(vote == 0, by_rule, vote > 0)


def _run_starts(opens_run: tf.Tensor) -> tf.Tensor:
    """int32 [N]: the index of the last True at or before each place in bool [N], which starts with one."""
    run = tf.cumsum(tf.cast(opens_run, tf.int32))
    return tf.gather(tf.math.segment_min(tf.range(tf.size(run)), run), run)


def _quote_sides(token_matches: Callable[[str], tf.Tensor], place: tf.Tensor) -> tf.Tensor:
    """string [N]: "<opens>" or "<closes>" for each straight quote, and "" for other tokens.

    Quotes open and close in turn. One that cannot be opening anything closes, and the turns start afresh after it.
    """
    is_first = place == 0
    nothing_follows = tf.roll(is_first | token_matches(rf"[,;:!?)\]]|{END}"), -1, 0)
    ends_word = (tf.roll(token_matches(_TAKES_APOSTROPHE), 1, 0) & ~is_first) | tf.roll(token_matches(r"\."), -1, 0)
    double = token_matches(r'[^\pL\pN"]*"[^\pL\pN"]*')  # RoBERTa has tokens such as ."
    single = token_matches("'")
    sides = tf.fill(tf.shape(place), "")
    for is_quote, cannot_open in ((double, nothing_follows), (single, nothing_follows | ends_word)):
        afresh = is_first | tf.roll(is_quote & cannot_open, 1, 0)
        earlier = tf.cumsum(tf.cast(is_quote, tf.int32), exclusive=True)
        in_turn = (earlier - tf.gather(earlier, _run_starts(afresh))) % 2 == 0
        sides = tf.where(is_quote, tf.where(in_turn & ~cannot_open, "<opens>", "<closes>"), sides)
    return sides


class Speller(tf.Module):
    """Spaces and capitals, as a vocabulary's corpus has them."""

    def __init__(self, vocabulary: Vocabulary, learns_spacing: bool) -> None:
        super().__init__()
        self._vocabulary = vocabulary
        self._learns_spacing = learns_spacing
        self._glued_left = table_of(dict.fromkeys(vocabulary.glued_left, 1), 0)
        self._glued_right = table_of(dict.fromkeys(vocabulary.glued_right, 1), 0)
        self._joins = _table_of_exceptions(vocabulary.joins)
        self._capitals = _table_of_exceptions(vocabulary.capitals)
        self._spellings = table_of(vocabulary.spellings, "")
        self._opening_spellings = table_of(vocabulary.opening_spellings, "")

    def spaces(self, context: TokenContext, continues: tf.Tensor) -> tf.Tensor:
        """bool [N]: whether a space goes before each token. `continues` is True for a word's later pieces."""
        touches = tf.fill(tf.shape(continues), not self._vocabulary.spaced)
        if self._vocabulary.spaced and self._learns_spacing:
            touches = self._touches(context)
        return ~(touches | continues) & (context.place > 0)

    def _touches(self, context: TokenContext) -> tf.Tensor:
        marks = tf.strings.regex_replace(context.tokens, "<(?:opens|closes)>$", "")
        leans_left = (self._glued_left.lookup(marks) > 0) | matches(context.tokens, f"{ENDING}|.*<closes>")
        leans_right = (self._glued_right.lookup(marks) > 0) | matches(context.tokens, f"""{ELIDED}|.*["']<opens>""")
        touches = leans_left | tf.roll(leans_right, 1, 0)
        return _decide(context.join_keys(), self._joins, touches) if self._vocabulary.joins else touches

    def words(
        self, tokens: tf.Tensor, context: TokenContext, spaces: tf.Tensor, continues: tf.Tensor | None
    ) -> tf.Tensor:
        """string [N]: how each token is written. `continues` is None where tokens are never pieces."""
        if continues is None:
            return self._cased(tokens, context, spaces, first_piece=None)
        # Capitals belong to whole words: the `i` of `i ##ce` is not the word `I`.
        pieces = tf.where(continues, tf.strings.regex_replace(tokens, f"^{CONTINUATION}", ""), tokens)
        word = _run_starts(~continues | (context.place == 0))  # [N], the index of its first piece
        words = tf.gather(tf.strings.unsorted_segment_join(pieces, word, tf.size(word)), word)
        words = self._cased(words, context, spaces, first_piece=word)

        lengths = tf.strings.length(pieces, unit="UTF8_CHAR")
        offsets = tf.cumsum(lengths, exclusive=True)
        starts = offsets - tf.gather(offsets, word)
        # A capital may be longer than its small letter (ß, SS). The pieces of such a word stay as they are.
        same_length = tf.strings.length(words, unit="UTF8_CHAR") == tf.gather(tf.math.segment_sum(lengths, word), word)
        cut = tf.strings.substr(words, tf.where(same_length, starts, 0), lengths, unit="UTF8_CHAR")
        return tf.where(same_length, cut, pieces)

    def _cased(
        self, words: tf.Tensor, context: TokenContext, spaces: tf.Tensor, first_piece: tf.Tensor | None
    ) -> tf.Tensor:
        vocabulary = self._vocabulary
        if not vocabulary.lowercase:
            return words
        usual = replaced(words, self._spellings)
        if not (vocabulary.spaced and vocabulary.capitalises):
            return usual
        opens = context.opens_sentence(spaces)
        if vocabulary.capitals:
            opens = _decide(context.capital_keys(spaces), self._capitals, opens)
        if first_piece is not None:
            opens = tf.gather(opens, first_piece)
        special = self._opening_spellings.lookup(words)
        opening = tf.where(special == "", capitalised(usual, vocabulary), special)
        return tf.where(opens, opening, usual)


def capitalised(words: tf.Tensor, vocabulary: Vocabulary) -> tf.Tensor:
    """With the first letter in upper case, unless the word has a capital already, as `iPhone` does."""
    first, rest = prefix(words, "(?s:.)")
    return tf.where(matches(words, r"\S*\p{Lu}.*"), words, in_capitals(first, vocabulary) + rest)


def in_capitals(words: tf.Tensor, vocabulary: Vocabulary) -> tf.Tensor:
    if "I" in vocabulary.folding:  # Turkish
        words = tf.strings.regex_replace(words, "i", "İ")
    return tf.strings.upper(words, encoding="utf-8")
