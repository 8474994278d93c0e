"""Text to ids and back, and the kinds of tokens. All in the graph, from core ops, so an export needs only TensorFlow.

A tokenizer cuts text into words by a pattern, looks each word up, and spells ids out again.
To add a kind, add an entry to `TOKENIZERS`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import tensorflow as tf

from maskgan_tf.errors import UserError
from maskgan_tf.text import regexes
from maskgan_tf.text.lookups import bert, causal, roberta, sentencepiece
from maskgan_tf.text.lookups.wordpiece import WordPieces
from maskgan_tf.text.lookups.words import Lookup, WholeWords
from maskgan_tf.text.spelling import ELIDED, ENDING, Speller, TokenContext
from maskgan_tf.text.strings import (
    cut_around,
    differs_from_previous,
    matches,
    places_in_row,
    select,
    split_off_space,
    splits_of,
)
from maskgan_tf.text.vocabulary import CONTINUATION, END, Vocabulary

Unit = Literal["words", "pieces", "other"]

_HUGE_WORD_BYTES = 1_000


@dataclass(frozen=True, kw_only=True)
class Kind:
    """A kind of tokenizer.

    Attributes:
        pattern: the RE2 pattern of what is looked up.
        lookup: what turns the pattern's matches into ids.
        unit: whether a token is a word or a mark, a piece of one, or something else, such as a letter or an atom.
        lowercase: whether case is folded, unless the user says.
        keeps_lines: whether a line break inside a record is a token, and not a space.
        spaced: whether a space stands between all tokens or between none; None to learn that from the corpus.
        leading_space: whether a match includes the white space before the word.
        opening_space: whether the first word of a text is read as if a space stood before it.
    """

    pattern: str
    lookup: type[Lookup] = WholeWords
    unit: Unit
    lowercase: bool = False
    keeps_lines: bool = False
    spaced: bool | None = None
    leading_space: bool = False
    opening_space: bool = False


# The choices of --tokenizer.
TOKENIZERS = {
    "word": Kind(pattern=regexes.WORD, unit="words", lowercase=True),
    "wordpiece": Kind(pattern=regexes.WORD, lookup=WordPieces, unit="pieces", lowercase=True),
    "whitespace": Kind(pattern=regexes.BETWEEN_SPACES, unit="words", spaced=True),
    "char": Kind(pattern=regexes.CHARACTER, unit="other", spaced=False),
    "regex": Kind(pattern=regexes.CUSTOM, unit="other"),
}
# With those that come with a pretrained model.
KINDS = TOKENIZERS | {
    "bert": Kind(pattern=bert.PATTERN, lookup=bert.BertLookup, unit="words"),
    causal.KIND: Kind(
        pattern=causal.PATTERN,
        lookup=causal.PieceLookup,
        unit="pieces",
        spaced=True,
        leading_space=True,
        keeps_lines=True,
    ),
    "roberta": Kind(pattern=roberta.PATTERN, lookup=roberta.RobertaLookup, unit="words", leading_space=True),
    "sentencepiece": Kind(
        pattern=sentencepiece.PATTERN,
        lookup=sentencepiece.SentencePieceLookup,
        unit="words",
        leading_space=True,
        opening_space=True,
    ),
}
KINDS[causal.PREFIX_SPACE_KIND] = replace(KINDS[causal.KIND], opening_space=True)


class Encoded(NamedTuple):
    """The N tokens of some texts, end to end."""

    row: tf.Tensor  # int32 [N], the index of the token's text
    ids: tf.Tensor  # int32 [N]
    known: tf.Tensor  # bool [N], False where the model cannot read the word
    words: tf.Tensor  # string [N], the token's whole word, as it is written; "" for the later pieces of a huge one
    starts_word: tf.Tensor  # bool [N], False for a word's later pieces
    starts: tf.Tensor  # int32 [N], where the token's word starts in its text, in bytes
    ends: tf.Tensor  # int32 [N], and where it ends


class Tokenizer(tf.Module):
    """A vocabulary at work. An export must hold on to it, for its lookup tables.

    Attributes:
        unit: "words", "pieces" or "other", as in `Kind`.
        end, unknown: the ids of the two markers.
        is_fill: bool [V], the tokens that may fill a blank: not markers, labels or spelling pieces.
        is_word: bool [V], those of them that hold a letter or a digit, as against punctuation.
        continues: bool [V], the pieces that continue a word.
        glued_left, glued_right: bool [V], the tokens that do not belong after, or before, a space.
        spellings: string [V], how each token is written inside a sentence, without any `##`.
    """

    def __init__(self, vocabulary: Vocabulary, kind: Kind) -> None:
        super().__init__()
        self.vocabulary = vocabulary
        self.unit = kind.unit
        self.end = vocabulary.end
        self.unknown = vocabulary.unknown
        self.pattern = pattern_of(vocabulary)
        self._leading_space = kind.leading_space
        self._opening_space = kind.opening_space
        self._lookup = kind.lookup(vocabulary)
        self._speller = Speller(vocabulary, learns_spacing=kind.spaced is None)
        self._piece_speller = causal.PieceSpeller(vocabulary) if vocabulary.byte_pairs else None

        self.tokens = tf.constant(vocabulary.tokens)
        is_fill = np.ones(len(vocabulary), bool)
        is_fill[vocabulary.special_ids()] = False
        self.is_fill = tf.constant(is_fill)
        self.is_word = self.is_fill & matches(self.tokens, r".*[\pL\pN].*")
        self.continues = matches(self.tokens, f"{CONTINUATION}.+") & (kind.unit == "pieces")
        is_ending = matches(self.tokens, ENDING) & (kind.spaced is None)
        self.glued_left = self._among(vocabulary.glued_left) | self.continues | is_ending
        is_elided = matches(self.tokens, ELIDED) & (kind.spaced is None)
        self.glued_right = self._among(vocabulary.glued_right) | is_elided
        usual = tf.constant([vocabulary.spellings.get(token, token) for token in vocabulary.tokens])
        self.spellings = tf.where(self.continues, tf.strings.regex_replace(usual, f"^{CONTINUATION}", ""), usual)

    def _among(self, tokens: Sequence[str]) -> tf.Tensor:
        wanted = set(tokens)
        return tf.constant(np.array([token in wanted for token in self.vocabulary.tokens]))

    def cut(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """[B] to [B, 2n + 1]: each text cut so that its n words and marks stand at the odd places."""
        parts = cut_around(texts, self.pattern)
        if not self._leading_space:
            return parts
        is_word = places_in_row(parts)[1] % 2 == 1
        space, word = split_off_space(parts.values)
        return parts.with_values(tf.where(is_word, word, parts.values + tf.roll(tf.where(is_word, space, ""), -1, 0)))

    def encode(self, texts: tf.Tensor, opens_text: tf.Tensor | None = None) -> Encoded:
        """The tokens of string [B]. `opens_text` [B] is False for a string that goes on from earlier text."""
        parts = cut_around(texts, self.pattern)
        row, column = places_in_row(parts)
        word_parts = select(tf.range(tf.size(row)), column % 2 == 1)
        spellings = parts.values
        if self._opening_space:
            is_first = column == 1 if opens_text is None else (column == 1) & tf.gather(opens_text, row)
            spellings = tf.where(is_first & ~matches(spellings, " .*"), " " + spellings, spellings)
        found = self._lookup(tf.gather(spellings, word_parts))
        part = tf.gather(word_parts, found.word)  # [N], the index of each token's word among the parts

        bare = split_off_space(parts.values)[1] if self._leading_space else parts.values
        sizes = tf.gather(tf.strings.length(bare), part)
        offsets = splits_of(tf.strings.length(parts.values))
        ends = tf.gather(offsets, part + 1) - tf.gather(offsets, part - tf.gather(column, part))
        starts_word = differs_from_previous(part)
        # A copy of a huge word for each of its pieces would cost the square of its length.
        words = tf.gather(tf.concat([[""], bare], 0), tf.where(starts_word | (sizes <= _HUGE_WORD_BYTES), part + 1, 0))
        return Encoded(tf.gather(row, part), found.ids, found.known, words, starts_word, ends - sizes, ends)

    def lookup(self, spellings: Sequence[str]) -> tf.RaggedTensor:
        """int64 [spelling, token]: the ids of each match of `pattern`, for a corpus that is already cut."""
        found = self._lookup(tf.constant(spellings, tf.string))
        word = tf.cast(found.word, tf.int64)
        return tf.RaggedTensor.from_value_rowids(tf.cast(found.ids, tf.int64), word, len(spellings))

    def decode(self, ids: tf.Tensor) -> tf.Tensor:
        """int32 [B, T] to string [B]. Negative ids are padding."""
        return tf.strings.reduce_join(self.spell(ids), axis=1)

    def spell(self, ids: tf.Tensor) -> tf.Tensor:
        """int32 [B, T] to string [B, T]: each token as it is written there, with any space before it.

        Padding and spelling pieces are "", and the end marker is a line break.
        """
        ids = tf.convert_to_tensor(ids, tf.int32)
        places = tf.cast(tf.where(self.is_written(ids)), tf.int32)
        flat = tf.gather_nd(ids, places)
        row = places[:, 0]
        tokens = tf.gather(self.tokens, flat)
        context = TokenContext.of(tokens, opens_text=differs_from_previous(row))
        spaces = self.spaces(flat, context)
        written = tf.where(spaces, " ", "") + self.words(flat, tokens, context, spaces)
        written = tf.where(tokens == END, "\n", written)
        return tf.tensor_scatter_nd_update(tf.fill(tf.shape(ids), ""), places, written)

    def is_written(self, ids: tf.Tensor) -> tf.Tensor:
        """Which ids show in a text: all but padding and spelling pieces."""
        return (ids >= 0) & ~self.vocabulary.is_spelling(ids)

    def spaces(self, ids: tf.Tensor, context: TokenContext) -> tf.Tensor:
        """bool [N]: whether a space goes before each of ids [N]."""
        if self._piece_speller is not None:
            return self._piece_speller.spaces(ids, context)
        return self._speller.spaces(context, tf.gather(self.continues, ids))

    def words(self, ids: tf.Tensor, tokens: tf.Tensor, context: TokenContext, spaces: tf.Tensor) -> tf.Tensor:
        """string [N]: the `tokens` of ids [N] with their capitals, given the `spaces` before them."""
        if self._piece_speller is not None:
            return self._piece_speller.words(ids, context)
        continues = tf.gather(self.continues, ids) if self.unit == "pieces" else None
        return self._speller.words(tokens, context, spaces, continues)


def tokenizer_for(vocabulary: Vocabulary) -> Tokenizer:
    if vocabulary.tokenizer not in KINDS:
        raise UserError(f"This model has {vocabulary.tokenizer!r} tokens, which need a later version of maskgan.")
    return Tokenizer(vocabulary, KINDS[vocabulary.tokenizer])


def pattern_for(tokenizer: str, token_pattern: str | None) -> str:
    """The RE2 pattern of one token, for a new vocabulary."""
    pattern = KINDS[tokenizer].pattern
    if token_pattern is None:
        return pattern
    try:
        matches_nothing = bool(tf.strings.regex_full_match("", tf.constant(token_pattern)))
    except tf.errors.InvalidArgumentError:
        raise UserError(f"--token_pattern={token_pattern} is not an RE2 pattern (RE2 has no look-around).") from None
    if matches_nothing:
        raise UserError(f"--token_pattern={token_pattern} matches the empty text. Use + in place of *.")
    return pattern.replace("{}", token_pattern)


def pattern_of(vocabulary: Vocabulary) -> str:
    """The RE2 pattern of one of the vocabulary's tokens."""
    return vocabulary.pattern or pattern_for(vocabulary.tokenizer, vocabulary.token_pattern)
