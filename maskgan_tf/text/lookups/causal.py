"""The tokens of a left-to-right model: its published byte-level pieces, which spell any text.

Ids are the published ones. A word that opens a text or a line is read as if a space stood before it, so a word has the
same tokens wherever it stands. The vocabulary lists the pieces in WordPiece's manner:

    text      Thy   gloaming        ,   é
    pieces    ĠThy  Ġglo  aming     ,   ĠÃ  ©
    tokens    Thy   glo   ##aming   ,   �   �
"""

import dataclasses
import unicodedata
from collections.abc import Collection

import regex
import tensorflow as tf

from maskgan_tf.text.lookups.byte_pairs import MARKS, BytePairs, byte_characters, piece_bytes
from maskgan_tf.text.lookups.words import Found, Lookup
from maskgan_tf.text.regexes import UNSPACED_SCRIPTS
from maskgan_tf.text.spelling import TokenContext
from maskgan_tf.text.vocabulary import CONTINUATION, END, Published, Vocabulary

KIND = "gpt2"
PREFIX_SPACE_KIND = "gpt2_prefix_space"  # With add_prefix_space, which also puts one before an opening mark.
# What gpt-2-simple taught people to wrap their texts in. Where a pattern has them, they are no part of the text.
TEXT_MARKERS = r"<\|(?:start|end)oftext\|>"

_SPACES = r"[ \t\pZ]"
# Marks go with a word that follows them directly, so only at the start of a line does a match begin with a letter.
_WORD = rf"(?:{MARKS})?[\pL\pN][\pL\pN\pM]*(?:['’]\pL[\pL\pM]*)*|{MARKS}"
PATTERN = rf"\n|{TEXT_MARKERS}|{_SPACES}{{0,64}}(?:{_WORD})"

_FRAGMENT = "\ufffd"  # How a piece with a part of a character is listed.
_CONTINUES_WORD = regex.compile(rf"(?![{UNSPACED_SCRIPTS}])(?:[\pL\pN\pM]|['’]\pL)")


def vocabulary_of(published: Published, adds_prefix_space: bool = False) -> Vocabulary:
    """It writes no white space but the plain space, until `with_line_breaks` has seen more in a corpus."""
    is_text = {*byte_characters(), *(merge.replace(" ", "") for merge in published.merges)}
    written = piece_bytes(published.pieces)
    tokens = [_listed(its) if piece in is_text else "" for piece, its in zip(published.pieces, written, strict=True)]
    tokens[published.end] = END
    return Vocabulary(
        tokens=tokens,
        tokenizer=PREFIX_SPACE_KIND if adds_prefix_space else KIND,
        layout="records",
        whole_records=True,
        pattern=PATTERN,
        byte_pairs=published,
        start=published.start,
        keeps_spaces=True,
        grows=True,
        phrases_counted=True,
    )


def with_line_breaks(vocabulary: Vocabulary, spellings: Collection[str]) -> Vocabulary:
    """Lets it write the line breaks, no-break spaces and runs of spaces that a corpus's `spellings` have."""
    seen = {spelling.removesuffix(spelling.lstrip()) for spelling in spellings}
    tokens = list(vocabulary.tokens)
    for index, piece in enumerate(piece_bytes(_published(vocabulary).pieces)):
        text = piece.decode("utf-8", "replace")
        if text.isspace() and not tokens[index] and any(text in spaces for spaces in seen):
            tokens[index] = text
    return dataclasses.replace(vocabulary, tokens=tokens)


def _published(vocabulary: Vocabulary) -> Published:
    assert vocabulary.byte_pairs
    return vocabulary.byte_pairs


def _listed(piece: bytes) -> str:
    """The token for a piece, or "" if it is never to be written."""
    text = piece.decode("utf-8", "replace")
    bare = text.removeprefix(" ")
    if _FRAGMENT in text:
        return _FRAGMENT
    if any(character.isspace() or unicodedata.category(character) == "Cc" for character in bare):
        return ""
    return CONTINUATION + text if _CONTINUES_WORD.match(text) else bare or text


class PieceLookup(Lookup):
    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__(vocabulary)
        published = _published(vocabulary)
        # What it cannot read must not become the end marker.
        unknown = published.pieces.index("?") if "?" in published.pieces else published.unknown
        self._byte_pairs = BytePairs(dataclasses.replace(published, unknown=unknown))

    def __call__(self, words: tf.Tensor) -> Found:
        if not self._vocabulary.keeps_spaces:
            words = tf.strings.regex_replace(words, f"^{_SPACES}+", " ")
        words = tf.strings.regex_replace(words, f"^ ?{TEXT_MARKERS}$", "")
        words = tf.strings.regex_replace(words, rf"^(?:[^\PL{UNSPACED_SCRIPTS}]|\pN)", r" \0")
        return self._found(*self._byte_pairs(words))


class PieceSpeller(tf.Module):
    """Writes the pieces as they are, with their own spaces and capitals."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        written = piece_bytes(_published(vocabulary).pieces) + [b""] * len(vocabulary.labels)
        self._has_space = tf.constant([piece.startswith(b" ") for piece in written])
        self._bare = tf.constant([piece.removeprefix(b" ") for piece in written])

    def spaces(self, ids: tf.Tensor, context: TokenContext) -> tf.Tensor:
        """bool [N]: whether a space goes before each of ids [N]."""
        return tf.gather(self._has_space, ids) & (context.place > 0) & (context.before(context.tokens, 1) != "\n")

    def words(self, ids: tf.Tensor, context: TokenContext) -> tf.Tensor:
        """string [N]. The first of a run of fragments writes all their characters, and the others nothing."""
        is_fragment = context.tokens == _FRAGMENT
        goes_on = is_fragment & (context.before(context.tokens, 1) == _FRAGMENT) & ~tf.gather(self._has_space, ids)
        run = tf.cumsum(tf.cast(~goes_on, tf.int32)) - 1
        joined = tf.strings.unsorted_segment_join(tf.gather(self._bare, ids), run, tf.size(run))
        whole = tf.strings.unicode_transcode(joined, "UTF-8", "UTF-8", errors="ignore")
        return tf.where(goes_on, "", tf.gather(whole, run))
