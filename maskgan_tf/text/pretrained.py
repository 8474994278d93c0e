"""The vocabulary of a pretrained model, from the tokenizer files in its Hugging Face folder.

`lookups.words.PublishedLookup` explains how whole words are read through the model's pieces.
"""

import dataclasses
import json
import logging
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import tensorflow as tf

from maskgan_tf.errors import UserError
from maskgan_tf.text import conventions, folding
from maskgan_tf.text.lookups import roberta
from maskgan_tf.text.lookups.words import PublishedLookup, published_of, word_pieces
from maskgan_tf.text.spelling import UNSPACED_CJK
from maskgan_tf.text.strings import matches
from maskgan_tf.text.tokenizer import KINDS
from maskgan_tf.text.vocabulary import CONTINUATION, END, MAX_WORD_PIECES, UNKNOWN, Published, Vocabulary

__all__ = ["PieceTexts", "fetch_tokenizer", "piece_texts", "vocabulary_from", "with_words", "word_pieces"]

log = logging.getLogger(__name__)

# For each role of `Published`: its key in tokenizer_config.json, and its usual spelling by kind.
_ROLES = {
    "start": ("cls_token", {"bert": "[CLS]", "roberta": "<s>"}),
    "end": ("sep_token", {"bert": "[SEP]", "roberta": "</s>"}),
    "unknown": ("unk_token", {"bert": "[UNK]", "roberta": "<unk>"}),
    "mask": ("mask_token", {"bert": "[MASK]", "roberta": "<mask>"}),
    "padding": ("pad_token", {"bert": "[PAD]", "roberta": "<pad>"}),
}
_PLAIN_CLASSES = re.compile("(Bert|DistilBert|Electra|Roberta)Tokenizer(Fast)?")
_CLASSES_OF_TOKENIZER_JSON = ("PreTrainedTokenizerFast", "TokenizersBackend")  # They do just what that file says.
_NOT_TEXT = re.compile(r"[\s\x00-\x1f\ufffd]|^\[unused\d+\]$")

Json = Mapping[str, Any]


class PieceTexts(NamedTuple):
    """What each published piece writes, and where in a text it may stand."""

    texts: list[str]  # without ## or a leading space; "" for a special token or a part of a character
    opens_word: np.ndarray  # bool [P], after a space
    opens_text: np.ndarray  # bool [P]
    continues_word: np.ndarray  # bool [P]. BERT cuts at an apostrophe, so an `opens_word` piece follows that.


class _Files(NamedTuple):
    """What the files say, in either layout."""

    kind: str
    ids: Mapping[str, int]
    merges: Sequence[str] = ()
    lowercase: bool = False
    strips_accents: bool | None = None  # None: as `lowercase`
    adds_prefix_space: bool = False


class _UnsupportedError(Exception):
    """Says what the tokenizer has that we cannot follow."""


def fetch_tokenizer(fetch: Callable[[str], Path | None]) -> None:
    """Asks for the files that `vocabulary_from` reads. `fetch` gives None for one that the model lacks."""
    fetch("tokenizer_config.json")
    if not fetch("tokenizer.json"):
        for name in ("vocab.txt", "vocab.json", "merges.txt", "added_tokens.json"):
            fetch(name)


def vocabulary_from(folder: Path) -> Vocabulary:
    """The model's whole words and marks, spelt as most text spells them. `learning.extended` adds a corpus's."""
    try:
        config = _read_json(folder / "tokenizer_config.json")
        _check_class(folder, config)
        files = _read_files(folder, config)
        published = _published(files, config)
    except _UnsupportedError as error:
        raise UserError(
            f"The tokenizer in {folder} {error}. Only BERT's WordPiece and RoBERTa's byte-level BPE are supported."
        ) from None
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"The tokenizer files in {folder} are damaged ({error}). Get them again.") from None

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
        published=published,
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
    has_byte_pieces = KINDS[vocabulary.tokenizer].leading_space
    written = _from_bytes(published.pieces) if has_byte_pieces else published.pieces
    texts = [text.removeprefix(" " if has_byte_pieces else CONTINUATION) for text in written]
    has_prefix = np.array([text != whole for text, whole in zip(texts, written, strict=True)])
    special = {getattr(published, role) for role in _ROLES}
    texts = ["" if index in special or _NOT_TEXT.search(text) else text for index, text in enumerate(texts)]
    is_text = np.array([bool(text) for text in texts])
    plain = is_text & ~has_prefix
    prefixed = is_text & has_prefix
    if has_byte_pieces:
        return PieceTexts(texts, opens_word=prefixed, opens_text=plain, continues_word=plain)
    is_apostrophe = np.isin(texts, ["'", "’"])
    return PieceTexts(texts, opens_word=plain, opens_text=plain, continues_word=prefixed | is_apostrophe)


def _from_bytes(pieces: Iterable[str]) -> list[str]:
    """Byte-level pieces as text, with U+FFFD for a part of a character."""
    byte_of = {ord(character): byte for byte, character in enumerate(roberta.byte_characters())}
    return [piece.translate(byte_of).encode("latin-1", "replace").decode("utf-8", "replace") for piece in pieces]


def _appended(vocabulary: Vocabulary, words: list[str], pieces: list[list[int]]) -> Vocabulary:
    published = published_of(vocabulary)
    return dataclasses.replace(
        vocabulary,
        tokens=vocabulary.tokens[: vocabulary.output_size] + words + [""] * len(published.pieces),
        labels={},
        published=dataclasses.replace(published, word_pieces=published.word_pieces + pieces),
    )


def _read_json(path: Path) -> Json:
    """Empty if there is no such file."""
    return json.loads(path.read_text("utf-8-sig")) if path.exists() else {}


def _read_lines(path: Path) -> list[str]:
    """Not `splitlines`: a piece may be a character that it takes for a line break."""
    return path.read_text("utf-8-sig").rstrip("\n").split("\n")


def _check_class(folder: Path, config: Json) -> None:
    """Another class may cut text by code of its own, whatever the files say."""
    name = config.get("tokenizer_class") or _read_json(folder / "config.json").get("tokenizer_class")
    follows_its_file = name in _CLASSES_OF_TOKENIZER_JSON and (folder / "tokenizer.json").exists()
    if name and not (_PLAIN_CLASSES.fullmatch(name) or follows_its_file):
        raise _UnsupportedError(f"is a {name}")


def _read_files(folder: Path, config: Json) -> _Files:
    """As in Hugging Face's library, the `config` from tokenizer_config.json has the last word."""
    if (folder / "tokenizer.json").exists():
        files = _from_tokenizer_json(_read_json(folder / "tokenizer.json"))
    else:
        files = _from_plain_files(folder)
    if files.kind == "roberta":
        if config.get("add_prefix_space", files.adds_prefix_space):
            raise _UnsupportedError("puts a space before every text (add_prefix_space), which cannot be followed here")
        return files
    if not config.get("tokenize_chinese_chars", True) or not config.get("do_basic_tokenize", True):
        raise _UnsupportedError("does not cut text into words as BERT does")
    lowercase = config.get("do_lower_case", files.lowercase)
    if lowercase and any(piece.istitle() and piece.isascii() and piece.isalpha() for piece in files.ids):
        log.warning(
            "The model's vocabulary has capitals, but its tokenizer puts text in lower case, and so that is done here. "
            'If the model was trained with capitals, set "do_lower_case": false in its tokenizer_config.json.'
        )
    return files._replace(lowercase=lowercase, strips_accents=config.get("strip_accents", files.strips_accents))


def _from_plain_files(folder: Path) -> _Files:
    if (folder / "vocab.txt").exists():
        pieces = _read_lines(folder / "vocab.txt")
        files = _Files("bert", {piece: index for index, piece in enumerate(pieces)}, lowercase=True)
    elif (folder / "vocab.json").exists() and (folder / "merges.txt").exists():
        merges = [line for line in _read_lines(folder / "merges.txt") if line and not line.startswith("#version")]
        files = _Files("roberta", _read_json(folder / "vocab.json"), merges)
    else:
        raise _UnsupportedError("is missing: there is no tokenizer.json, vocab.txt, or vocab.json with merges.txt")
    _warn_of_added_tokens(_read_json(folder / "added_tokens.json").keys() - files.ids.keys())
    return files


def _warn_of_added_tokens(tokens: Collection[str]) -> None:
    if tokens:
        log.warning("The tokenizer's %d added tokens are not used: they are read as ordinary text.", len(tokens))


def _from_tokenizer_json(described: Json) -> _Files:
    model = described["model"]
    normalizer = described.get("normalizer") or {}
    splitter = described.get("pre_tokenizer") or {}
    steps = (normalizer.get("type"), splitter.get("type"))
    is_bert = steps == ("BertNormalizer", "BertPreTokenizer") and model.get("continuing_subword_prefix") == CONTINUATION
    is_roberta = steps == (None, "ByteLevel") and "merges" in model and splitter.get("use_regex", True)
    if is_bert and not normalizer.get("handle_chinese_chars", True):
        raise _UnsupportedError("does not cut text into words as BERT does")
    if not (is_bert or is_roberta):
        raise _UnsupportedError(f"is of another kind ({', '.join(filter(None, [model.get('type'), *steps]))})")

    added = described.get("added_tokens") or []
    _warn_of_added_tokens({token["content"] for token in added if not token.get("special")} - model["vocab"].keys())
    ids = model["vocab"] | {token["content"]: token["id"] for token in added if token.get("special")}
    if is_bert:
        lowercase = normalizer.get("lowercase", True)
        return _Files("bert", ids, lowercase=lowercase, strips_accents=normalizer.get("strip_accents"))
    merges = [merge if isinstance(merge, str) else " ".join(merge) for merge in model["merges"]]
    return _Files("roberta", ids, merges, adds_prefix_space=splitter.get("add_prefix_space", False))


def _published(files: _Files, config: Json) -> Published:
    if not 0 <= min(files.ids.values()) <= max(files.ids.values()) < 2 * len(files.ids) + 1_000:
        raise ValueError("their ids do not run from 0")
    pieces = [""] * (max(files.ids.values()) + 1)
    for piece, index in files.ids.items():
        pieces[index] = piece
    for merge in files.merges:
        left, right = merge.split(" ")
        if not {left, right, left + right} <= files.ids.keys():
            raise ValueError(f"the merge {merge!r} uses a piece that is not listed")
    if files.kind == "roberta" and not files.merges:
        raise ValueError("they list no merges")

    roles = {}
    for role, (key, usual) in _ROLES.items():
        token = config.get(key) or usual[files.kind]
        spelling = token if isinstance(token, str) else token["content"]
        if spelling not in files.ids:
            raise _UnsupportedError(f"has no {spelling} token")
        roles[role] = files.ids[spelling]
    return Published(
        pieces=pieces,
        word_pieces=[[roles["end"]], [roles["unknown"]]],
        merges=list(dict.fromkeys(files.merges)),
        strips_accents=files.lowercase if files.strips_accents is None else files.strips_accents,
        merges_variants=True,
        **roles,
    )


def _whole_words(vocabulary: Vocabulary) -> dict[str, int]:
    """The published id of each piece that is a word or a mark by itself, in the published order."""
    published = published_of(vocabulary)
    special = {getattr(published, role) for role in _ROLES}
    ids = {piece: index for index, piece in enumerate(published.pieces) if index not in special}
    if KINDS[vocabulary.tokenizer].leading_space:
        ids = _without_leading_space(ids)
    candidates = tf.constant(list(ids), tf.string)
    is_token = matches(candidates, KINDS[vocabulary.tokenizer].pattern)
    # Not a stray accent or byte, a control character, or anything like a marker.
    is_odd = matches(candidates, rf"\pM.*|.*(?:[\pC\pZ\x{{fffd}}]|___|{CONTINUATION}).*|{UNKNOWN}")
    words: dict[str, int] = {}
    forms = folding.folded(list(ids), vocabulary.folding) if vocabulary.lowercase else list(ids)
    for piece, form, usable in zip(ids, forms, (is_token & ~is_odd).numpy(), strict=True):
        word = folding.composed(form)
        # Of `A` and `a`, a model that reads lower case means the second, wherever it stands in the list.
        if usable and (word not in words or piece == word):
            words[word] = ids[piece]
    return words


def _without_leading_space(ids: Mapping[str, int]) -> dict[str, int]:
    """Byte-level pieces as text. A piece of letters with no space before it continues a word, so it is left out."""
    words: dict[str, int] = {}
    for text, index in zip(_from_bytes(ids), ids.values(), strict=True):
        word = text.removeprefix(" ")
        has_space = word != text
        if word and (has_space or not word[0].isalnum()):
            is_usual = has_space != roberta.follows_directly(word)
            words[word] = index if is_usual else words.get(word, index)
    return words
