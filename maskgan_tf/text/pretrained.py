"""The vocabulary of a pretrained model, from the tokenizer files in its Hugging Face folder.

`lookups.words.PublishedLookup` explains how whole words are read through the model's pieces.
"""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
import tensorflow as tf

from maskgan_tf.text import conventions, folding, tokenizer_files
from maskgan_tf.text.composition import composed
from maskgan_tf.text.lookups.byte_pairs import piece_bytes
from maskgan_tf.text.lookups.sentencepiece import SPACE_SIGN
from maskgan_tf.text.lookups.words import PublishedLookup, follows_directly, is_unspaced, published_of
from maskgan_tf.text.spelling import UNSPACED_CJK
from maskgan_tf.text.strings import matches
from maskgan_tf.text.tokenizer import KINDS
from maskgan_tf.text.vocabulary import CONTINUATION, END, MAX_WORD_PIECES, UNKNOWN, Vocabulary

_MAY_TOUCH_NEXT_WORD = tuple("\"'“‘’«‹„([{¿¡-–—/_*")
_NOT_TEXT = re.compile(r"[\s\x00-\x1f\ufffd]|^\[unused\d+\]$")


class PieceTexts(NamedTuple):
    """What each published piece writes, and where in a text it may stand."""

    texts: list[str]  # without ## or a leading space; "" for a space, a special token or a part of a character
    opens_word: np.ndarray  # bool [P], after a space
    opens_text: np.ndarray  # bool [P]
    continues_word: np.ndarray  # bool [P]. BERT cuts at an apostrophe, so an `opens_word` piece follows that.


def vocabulary_from(folder: Path) -> Vocabulary:
    """The model's whole words and marks, spelt as most text spells them. `learning.extended` adds a corpus's."""
    files = tokenizer_files.read(folder)
    vocabulary = Vocabulary(
        tokens=[END, UNKNOWN],
        tokenizer=files.kind,
        layout="records",
        whole_records=True,
        pattern=KINDS[files.kind].pattern,
        lowercase=files.lowercase,
        folding=folding.FOLDING,
        composes=True,
        spellings={"i": "I"} if files.lowercase else {},
        joins=UNSPACED_CJK,
        published=files.published,
        grows=True,
    )
    words = _whole_words(vocabulary)
    return conventions.with_usual_spacing(_appended(vocabulary, list(words), [[piece] for piece in words.values()]))


def with_words(vocabulary: Vocabulary, words: Sequence[str]) -> Vocabulary:
    """With these words after those that it has, each standing for its usual pieces. Any labels are dropped."""
    lookup = cast(PublishedLookup, KINDS[vocabulary.tokenizer].lookup(vocabulary))
    index, pieces = lookup.pieces(tf.constant([lookup.usual_spelling(word) for word in words], tf.string))
    rows = tf.RaggedTensor.from_value_rowids(pieces, index, len(words)).to_list()
    pieces_of = {word: row[:MAX_WORD_PIECES] for word, row in zip(words, rows, strict=True) if row}
    return _appended(vocabulary, list(pieces_of), list(pieces_of.values()))


def piece_texts(vocabulary: Vocabulary) -> PieceTexts | None:
    """None for a vocabulary without published pieces."""
    published = vocabulary.published
    if published is None:
        return None
    kind = KINDS[vocabulary.tokenizer]
    written = _written(vocabulary)
    texts = [text.removeprefix(" " if kind.leading_space else CONTINUATION) for text in written]
    has_prefix = np.array([text != whole for text, whole in zip(texts, written, strict=True)])
    texts = ["" if _NOT_TEXT.search(text) else text for text in texts]
    is_text = np.array([bool(text) for text in texts])
    plain = is_text & ~has_prefix
    prefixed = is_text & has_prefix
    if kind.opening_space:  # Many of its words start with the bare space.
        prefixed |= np.array([text == " " for text in written])
        return PieceTexts(texts, opens_word=prefixed, opens_text=prefixed, continues_word=plain)
    if kind.leading_space:
        return PieceTexts(texts, opens_word=prefixed, opens_text=plain, continues_word=plain)
    is_apostrophe = np.array([text in ("'", "’") for text in texts])
    return PieceTexts(texts, opens_word=plain, opens_text=plain, continues_word=prefixed | is_apostrophe)


def unspaced_pieces(vocabulary: Vocabulary) -> np.ndarray:
    """int32 [P]: for a piece that starts with a space, the one that has its text without the space; or else -1."""
    written = _written(vocabulary)
    ids = {f" {text}": index for index, text in enumerate(written) if text and "\ufffd" not in text}
    return np.array([ids.get(text, -1) for text in written], np.int32)


def may_be_followed_directly(vocabulary: Vocabulary) -> np.ndarray:
    """bool [V]: the ids after which a word may stand with no space, such as a text's start, a quote or a hyphen."""
    texts = [*vocabulary.tokens[: vocabulary.output_size], *_written(vocabulary), *vocabulary.labels]
    flags = np.array([text.endswith(_MAY_TOUCH_NEXT_WORD) for text in texts])
    flags[[vocabulary.end, *vocabulary.labels.values()]] = True
    return flags


def _written(vocabulary: Vocabulary) -> list[str]:
    """Each piece as text: "" for a special token, and with U+FFFD for a part of a character."""
    published = published_of(vocabulary)
    if published.merges:
        texts = [written.decode("utf-8", "replace") for written in piece_bytes(published.pieces)]
    else:
        texts = [piece.replace(SPACE_SIGN, " ") if published.scores else piece for piece in published.pieces]
    for index in published.special_ids():
        texts[index] = ""
    return texts


def _appended(vocabulary: Vocabulary, words: list[str], pieces: list[list[int]]) -> Vocabulary:
    published = published_of(vocabulary)
    return dataclasses.replace(
        vocabulary,
        tokens=vocabulary.tokens[: vocabulary.output_size] + words + [""] * len(published.pieces),
        labels={},
        published=dataclasses.replace(published, word_pieces=published.word_pieces + pieces),
    )


def _whole_words(vocabulary: Vocabulary) -> dict[str, int]:
    """The published id of each piece that is a word or a mark by itself, in the published order."""
    ids = {text: index for index, text in enumerate(_written(vocabulary)) if text}
    if KINDS[vocabulary.tokenizer].leading_space:
        ids = _without_leading_space(ids)
    candidates = tf.constant(list(ids), tf.string)
    is_token = matches(candidates, KINDS[vocabulary.tokenizer].pattern)
    # Not a stray accent or byte, a control character, or anything like a marker.
    is_odd = matches(candidates, rf"\pM.*|.*(?:[\pC\pZ\x{{fffd}}]|___|{CONTINUATION}).*|{UNKNOWN}")
    words: dict[str, int] = {}
    forms = folding.folded(list(ids), vocabulary.folding) if vocabulary.lowercase else list(ids)
    for piece, form, usable in zip(ids, forms, (is_token & ~is_odd).numpy(), strict=True):
        word = composed(form)
        # Of `A` and `a`, a model that reads lower case means the second, wherever it stands in the list.
        if usable and (word not in words or piece == word):
            words[word] = ids[piece]
    return words


def _without_leading_space(ids: dict[str, int]) -> dict[str, int]:
    """A piece of letters with no space before it continues a word, so it is left out, if its script has spaces."""
    words: dict[str, int] = {}
    for text, index in ids.items():
        word = text.removeprefix(" ")
        has_space = word != text
        if word and (has_space or not word[0].isalnum() or is_unspaced(word)):
            is_usual = has_space != follows_directly(word)
            words[word] = index if is_usual else words.get(word, index)
    return words
