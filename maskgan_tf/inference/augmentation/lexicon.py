"""The words that a variant may use, and how alike they are."""

import re
import unicodedata

import numpy as np

from maskgan_tf.errors import UserError
from maskgan_tf.inference.augmentation.protection import KEPT_WORD
from maskgan_tf.inference.options import Sampling
from maskgan_tf.models.interface import Generator
from maskgan_tf.text.tokenizer import Tokenizer

_COMMON_WORDS = 3_000
_WIDTH_A_DIRECTION = 64
_MOST_DIRECTIONS = 3
_SHORTEST_STEM = 3
_OPPOSITE_PREFIXES = ("un", "in", "im", "ir", "il", "dis", "non", "de", "anti")
_INNER_APOSTROPHE = re.compile(r"(?<=.)['’](?=.)")


def is_plain_word(token: str) -> bool:
    """Letters and their accents, and at most an apostrophe between them."""
    letters = _INNER_APOSTROPHE.sub("", token)
    return letters.isalpha() or (letters[:1].isalpha() and all(unicodedata.category(c)[0] in "LM" for c in letters))


def is_same_word(one: str, other: str) -> bool:
    """Or a form of it, such as its plural or a contraction that begins with it."""
    short, long = sorted([one.casefold(), other.casefold()], key=len)
    is_stem = len(short) >= _SHORTEST_STEM and long.startswith(short)
    return is_stem or short in (long, _INNER_APOSTROPHE.split(long)[0])


class Lexicon:
    """The generator's V tokens as words.

    Attributes:
        spellings: how each is written inside a sentence.
    """

    def __init__(self, tokenizer: Tokenizer, generator: Generator) -> None:
        size = tokenizer.vocabulary.output_size
        self.spellings = [spelling.decode() for spelling in tokenizer.spellings.numpy()[:size]]
        is_whole = (tokenizer.is_word & ~tokenizer.continues).numpy()[:size]
        self._is_word = is_whole & np.array([is_plain_word(spelling) for spelling in self.spellings])
        self._usable = self._is_word & np.array([not KEPT_WORD.search(spelling) for spelling in self.spellings])
        self._ids: dict[str, list[int]] = {}
        for index in np.flatnonzero(self._is_word).tolist():
            self._ids.setdefault(self.spellings[index].casefold(), []).append(index)
        vectors = generator.word_vectors()
        self._vectors = np.zeros((size, 1), np.float32) if vectors is None else self._meanings(vectors.numpy()[:size])

    def ids_of(self, word: str) -> list[int]:
        """In any letter case, the commonest first."""
        return self._ids.get(word.casefold(), [])

    def allowed(self, sampling: Sampling) -> np.ndarray:
        """bool [V]."""
        ids = np.arange(len(self._usable))
        allowed = self._usable & ~np.isin(ids, [index for word in sampling.ban for index in self.ids_of(word)])
        if sampling.allow:
            allowed &= np.isin(ids, [index for word in sampling.allow for index in self.ids_of(word)])
        if (sampling.allow or sampling.ban) and not allowed.any():
            raise UserError("--allow and --ban leave no word that a variant could use.")
        return allowed

    def itself_and_opposites(self, word: str) -> list[int]:
        """Opposites lie close together, so those that a prefix makes, as in `unhappy`, are ruled out by spelling."""
        word = word.casefold()
        forms = [form for prefix in _OPPOSITE_PREFIXES for form in (prefix + word, word.removeprefix(prefix))]
        return [index for form in {word, *forms} for index in self.ids_of(form)]

    def likeness(self, ids: np.ndarray, others: np.ndarray | slice = slice(None)) -> np.ndarray:
        """[N, others]: a cosine, which is 0 where either id is no word."""
        return self._vectors[ids] @ self._vectors[others].T

    def _meanings(self, vectors: np.ndarray) -> np.ndarray:
        """Unit vectors without the directions that common words share, which tell frequency and not meaning.

        The table is large, so it is changed in place.
        """
        lengths = np.array([len(spelling) for spelling in self.spellings])
        common = np.flatnonzero(self._is_word & (lengths > 1))[:_COMMON_WORDS]  # Ids run from common to rare.
        if not len(common):
            common = np.arange(len(vectors))
        frequencies = 1 / (np.arange(len(common), dtype=np.float32) + 10)  # Zipf's law.
        vectors -= vectors.mean(axis=0, where=(self._is_word | ~self._is_word.any())[:, None])
        _make_unit(vectors)
        vectors -= np.average(vectors[common], axis=0, weights=frequencies)
        _, directions = np.linalg.eigh((vectors[common].T * frequencies) @ vectors[common])
        shared = directions[:, ::-1][:, : min(vectors.shape[1] // _WIDTH_A_DIRECTION, _MOST_DIRECTIONS)]
        vectors -= vectors @ shared @ shared.T
        _make_unit(vectors)
        vectors[~self._is_word] = 0
        return vectors


def _make_unit(vectors: np.ndarray) -> None:
    vectors /= np.maximum(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)), 1e-9)[:, None]
