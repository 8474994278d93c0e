"""Everything needed to turn text into ids and back, as plain data. Loads no TensorFlow."""

import dataclasses
import functools
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from maskgan_tf.errors import UserError, nearest

UNKNOWN = "<unk>"
END = "<eos>"
CONTINUATION = "##"
MAX_WORD_PIECES = 8  # A word id of a pretrained model stands for at most this many published pieces.
# Spellings that a reader would take for markers. In a corpus they count as unknown words.
RESERVED = (UNKNOWN, END, "<m>", "___")
# No stored table may hold two or more words in sequence unless this many different records do.
MIN_RECORDS_A_PHRASE = 10
_ZIPF_OFFSET = 3
# Words with a space between them, or a run of a script without spaces that is longer than its words are: Chinese
# characters and hiragana, or Thai, Lao, Burmese and Khmer.
_PHRASE = re.compile(
    r"^\W*+\w\S*+\s\W*+\w|[\u3040-\u309f\u3400-\u9fff]{5}|[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]{15}"
)


def is_phrase(token: str) -> bool:
    """Whether one token holds several words, as under a pattern that takes in spaces, or in text that has none."""
    return _PHRASE.search(token) is not None


@dataclass(frozen=True, kw_only=True)
class Published:
    """A pretrained model's own tokenizer. Its ids are called published ids.

    Attributes:
        pieces: by published id. In byte-level BPE, a piece of plain spaces is a token that was added for such a run.
        start, end, unknown, mask, padding: the published ids of [CLS], [SEP], [UNK], [MASK] and [PAD], or their like.
        word_pieces: for each of the vocabulary's words, the published ids that spell it unless a text says otherwise.
        merges: for byte-level BPE, the pairs of pieces to join, as "left right", earliest first.
        strips_accents: for WordPiece, whether é is read as e.
        merges_variants: whether an unlisted word that is read as the one piece of a listed word counts as that word,
            as café does for cafe. Earlier versions took it for unknown, and their models must go on doing so.
        composes: whether text is brought to Unicode's composed form (NFC) before it is cut into pieces.
        splits_digits: for byte-level BPE, whether each digit stands alone.
        scores: for SentencePiece, each piece's log-probability.
        replacements: for SentencePiece, what characters are replaced by before text is cut.
    """

    pieces: list[str] = field(repr=False)
    start: int
    end: int
    unknown: int
    mask: int
    padding: int
    word_pieces: list[list[int]] = field(repr=False)
    merges: list[str] = field(default_factory=list, repr=False)
    strips_accents: bool = False
    merges_variants: bool = False
    composes: bool = False
    splits_digits: bool = False
    scores: list[float] = field(default_factory=list, repr=False)
    replacements: dict[str, str] = field(default_factory=dict, repr=False)

    def special_ids(self) -> set[int]:
        return {self.start, self.end, self.unknown, self.mask, self.padding}


@dataclass(frozen=True, kw_only=True)
class Vocabulary:
    """The tokens of a model and the conventions of its text.

    Ids run through the tokens that a generator can write, then a pretrained model's spelling pieces, then the labels.

    Attributes:
        tokens: by id; in vocabularies learnt here, the commonest first. A spelling piece is "".
        tokenizer: the kind, a key of `tokenizer.KINDS`.
        layout: "records" or "stream".
        labels: the id of each class's token.
        whole_records: most records fit in a window, so a user's text is taken to end where it ends.
        first_word_given: the model conditions on a text's first word and never predicts it.

        pattern: the RE2 pattern of one token; None for the kind's own.
        token_pattern: the user's part of `pattern`.
        lowercase: whether the tokens are in lower case.
        folding: patterns that are replaced before a word is put in lower case.
        composes: whether words are brought to Unicode's composed form.

        spaced: whether tokens have spaces between them, as a rule.
        glued_left, glued_right: marks that are written with no space before, or after, them.
        joins: exceptions to those rules, by context (see `spelling.py`); True for no space.
        spellings: how a word in lower case is usually written inside a sentence, such as `I`.
        opening_spellings: how a word opens a sentence, where that is not its first letter in upper case.
        capitalises: whether sentences open with a capital.
        capitals: exceptions to where they do, by context.

        published: a pretrained model's tokenizer, through whose pieces whole words are read.
        byte_pairs: in its place, a tokenizer whose pieces are the tokens themselves.
        start: the id that such a model reads before a text. Earlier versions have None, and read the end marker.
        keeps_spaces: whether it reads white space as it is. Earlier versions read any run of it as one space.
        grows: the words of the corpus are still to be added, with `learning.extended`.
        phrases_counted: every token that `is_phrase` is known to be in `MIN_RECORDS_A_PHRASE` records. Earlier versions
            did not count them.
    """

    tokens: list[str]
    tokenizer: str
    layout: str
    labels: dict[str, int] = field(default_factory=dict)
    whole_records: bool = False
    first_word_given: bool = False

    pattern: str | None = None
    token_pattern: str | None = None
    lowercase: bool = False
    folding: dict[str, str] = field(default_factory=lambda: {"’": "'"})
    composes: bool = False

    spaced: bool = True
    glued_left: list[str] = field(default_factory=list)
    glued_right: list[str] = field(default_factory=list)
    joins: dict[str, bool] = field(default_factory=dict)
    spellings: dict[str, str] = field(default_factory=dict)
    opening_spellings: dict[str, str] = field(default_factory=dict)
    capitalises: bool = True
    capitals: dict[str, bool] = field(default_factory=dict)

    published: Published | None = None
    byte_pairs: Published | None = None
    start: int | None = None
    keeps_spaces: bool = False
    grows: bool = False
    phrases_counted: bool = False

    def __len__(self) -> int:
        return len(self.tokens)

    @functools.cached_property
    def end(self) -> int:
        """Id of the end marker, which also opens a text. A vocabulary without one uses id 0."""
        return self.tokens.index(END) if END in self.tokens else 0

    @property
    def record_end(self) -> int | None:
        """The id at which a written text stops; None for a stream, which goes on past its line ends."""
        return self.end if self.layout == "records" else None

    @functools.cached_property
    def unknown(self) -> int:
        return self.tokens.index(UNKNOWN) if UNKNOWN in self.tokens else self.end

    @property
    def output_size(self) -> int:
        """The number of tokens that a generator can write. They have the lowest ids."""
        if self.byte_pairs:
            return len(self.byte_pairs.pieces)
        return len(self.published.word_pieces) if self.published else len(self)

    @property
    def is_final(self) -> bool:
        """False while the words of a corpus are still to be added, with `learning.extended`."""
        return not self.grows

    @property
    def has_spelling(self) -> bool:
        """Whether a word that is not listed can be read, and scored, through the ids that spell it."""
        return self.published is not None

    def is_spelling(self, ids: Any) -> Any:
        """Marks the ids, in an array or a tensor, that only spell the word before them. Most vocabularies have none.

        Such an id is read and never written. It vanishes when its word is hidden, so that no blank shows its length.
        """
        count = len(self.published.pieces) if self.published else 0
        return (ids >= self.output_size) & (ids < self.output_size + count)

    def without_spelling(self, ids: Sequence[int] | np.ndarray) -> np.ndarray:
        """The ids that are tokens in their own right."""
        array = np.asarray(ids, np.int32)
        return array[~self.is_spelling(array)]

    def known_without_corpus(self) -> np.ndarray:
        """bool [V]: the words that a model knows however rare they are in its corpus."""
        known = np.full(len(self), self.byte_pairs is not None)
        if self.published:
            known[: self.output_size] = [len(pieces) == 1 for pieces in self.published.word_pieces]
        return known

    def frequencies(self) -> np.ndarray:
        """[output_size]: each token's share of running text, by Zipf's law, since ids run from common to rare."""
        ranks = np.arange(self.output_size)
        if self.published:  # It lists single characters first, however rare.
            ranks = np.cumsum([len(token) > 1 for token in self.tokens[: self.output_size]])
        return 1 / ((ranks + _ZIPF_OFFSET) * np.log1p(len(ranks) / _ZIPF_OFFSET))

    def public_id(self, token_id: int) -> int:
        """The id by which other programs know a token: for a pretrained model, the published id of its first piece."""
        return self.published.word_pieces[token_id][0] if self.published else token_id

    def special_ids(self) -> list[int]:
        """The ids that are never a fill."""
        return list(self._special_ids)

    @functools.cached_property
    def _special_ids(self) -> list[int]:
        markers = [index for index, token in enumerate(self.tokens) if not token or token in RESERVED]
        return markers + list(self.labels.values())

    def word_ids(self) -> dict[str, int]:
        """The id of every token that text can spell."""
        labels = set(self.labels.values())
        return {token: index for index, token in enumerate(self.tokens[: self.output_size]) if index not in labels}

    def label_id(self, label: str | None) -> int:
        """The id of a class named in any letter case; the end marker stands for no class."""
        if label is None:
            return self.end
        if not self.labels:
            raise UserError("This model has no labels. Train with --label_field to use --label.")
        if label in self.labels:
            return self.labels[label]
        for name, index in self.labels.items():
            if name.casefold() == label.casefold():
                return index
        suggestion = nearest(label, self.labels)
        raise UserError(f"This model has no label {label!r}.{suggestion} It has: {', '.join(self.labels)}.")

    def without_rare_phrases(self) -> "Vocabulary":
        """Itself, or a copy in which the phrases that may be rare are blank. Every other token keeps its id."""
        if self.phrases_counted:
            return self
        known = self.known_without_corpus()
        phrases = {token: index for token, index in self.word_ids().items() if is_phrase(token) and not known[index]}
        if not phrases:
            return self
        published = self.published
        if published:
            word_pieces = list(published.word_pieces)
            for index in phrases.values():
                word_pieces[index] = [published.unknown] * 2  # It stays a word of several pieces, with its own weights.
            published = dataclasses.replace(published, word_pieces=word_pieces)
        tables: dict[str, Any] = {}
        for name in ("joins", "capitals", "spellings", "opening_spellings"):
            entries = getattr(self, name).items()
            tables[name] = {key: value for key, value in entries if not any(phrase in key for phrase in phrases)}
        tokens = ["" if token in phrases else token for token in self.tokens]
        return dataclasses.replace(self, tokens=tokens, published=published, phrases_counted=True, **tables)

    def to_json(self) -> str:
        fields = {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}
        indent = None if self.published or self.byte_pairs else 0
        return json.dumps(fields, ensure_ascii=False, indent=indent, default=vars)

    @classmethod
    def from_json(cls, text: str) -> "Vocabulary":
        fields = json.loads(text)
        if "pattern" not in fields:
            fields = _from_first_release(fields)
        for name in ("published", "byte_pairs"):
            if fields.get(name):
                fields[name] = Published(**fields[name])
        return cls(**fields)


def _from_first_release(fields: dict[str, Any]) -> dict[str, Any]:
    """The first release did not store its patterns. Its models must go on cutting text as they were trained to."""
    space = r"\s\pZ\x0b\x00\x{85}\x{feff}"
    word = rf"<unk>|\pN+(?:[.,]\pN+)+|[\pL\pN\pM]+(?:['’]\pL[\pL\pM]*)*|[^{space}]"
    patterns = {
        "word": word,
        "wordpiece": word,
        "whitespace": f"[^{space}]+",
        "char": r"[^\x00]",
        "regex": f"(?:{fields.get('token_pattern')})|[^{space}]",
    }
    # It took "..." and "node.js" as a sign that no space follows a full stop.
    glued_right = [mark for mark in fields.get("glued_right", []) if mark not in (".", "!", "?")]
    return {**fields, "pattern": patterns[fields["tokenizer"]], "glued_right": glued_right}
