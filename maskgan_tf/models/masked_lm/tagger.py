"""A published model that tags the names of people and places (named-entity recognition)."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from maskgan_tf.errors import UserError
from maskgan_tf.models import hub, layers
from maskgan_tf.models.blocks import Block
from maskgan_tf.models.family import FOR_INFERENCE
from maskgan_tf.models.masked_lm import checkpoints
from maskgan_tf.models.masked_lm.encoder import PieceEmbedding, PieceEncoder
from maskgan_tf.models.masked_lm.transformer import piece_table
from maskgan_tf.settings import settled
from maskgan_tf.text.tokenizer import tokenizer_for

_WINDOW = 128  # In pieces.
_PIECES_AT_ONCE = 1_000


class TaggedWords(NamedTuple):
    """The W words of one text."""

    spans: np.ndarray  # int [W, 2], in characters
    person: np.ndarray  # [W], the probability that each is part of a person's name
    place: np.ndarray  # [W], and of a place's


class NameTagger:
    def __init__(self, repository: hub.Repository) -> None:
        with repository.reading(hub.CONFIG):
            by_number = repository.config().get("id2label", {})
            tags = [by_number[str(number)].upper() for number in range(len(by_number))]
        is_kind = np.array([["PER" in tag, "LOC" in tag] for tag in tags], np.float32)  # [tags, 2]
        if not (tags and is_kind[:, 0].any()):
            raise UserError(f"--name_model={repository.name} does not find names: none of its tags is PER or PERSON.")
        sizes, self._vocabulary, weights = checkpoints.load_tagger(repository, len(tags))
        blocks = [Block(FOR_INFERENCE, sizes, layer > 0 or not sizes.norm_first) for layer in range(sizes.layers)]
        encoder = PieceEncoder(sizes, PieceEmbedding(FOR_INFERENCE, sizes), blocks)
        for name, part in layers.contents(encoder).items():
            if isinstance(part, keras.Variable):
                part.assign(weights[name])

        @tf.function(input_signature=[tf.TensorSpec([None, None], tf.int32)])
        def kinds(pieces: tf.Tensor) -> tf.Tensor:
            """[B, C] to [B, C, 2]."""
            return tf.nn.softmax(encoder.read(pieces) @ kernel + bias) @ is_kind

        kernel, bias = weights["classifier.kernel"], weights["classifier.bias"]
        self._kinds = kinds
        self._window = min(_WINDOW, sizes.positions - 2)
        self._tokenizer = tokenizer_for(self._vocabulary)
        self._pieces_of = piece_table(self._vocabulary).numpy()

    def __call__(self, texts: Sequence[str]) -> list[TaggedWords]:
        """A word has the tags of its first piece."""
        as_bytes = [text.encode("utf-8", "replace") for text in texts]
        encoded = self._tokenizer.encode(tf.constant(as_bytes, tf.string))
        rows, ids, starts_word = encoded.row.numpy(), encoded.ids.numpy(), encoded.starts_word.numpy()
        is_spelling = self._vocabulary.is_spelling(ids)
        is_respelt = ~is_spelling & np.append(is_spelling[1:], False)  # Then it is read by the pieces after it.
        table = np.where(is_respelt[:, None], -1, self._pieces_of[ids])  # [tokens, most]
        tokens, columns = np.nonzero(table >= 0)
        kinds = self._read(table[tokens, columns], np.searchsorted(rows[tokens], np.arange(len(texts) + 1)))
        first_pieces = np.minimum(np.searchsorted(tokens, np.flatnonzero(starts_word)), len(tokens) - 1)
        byte_spans = np.stack([encoded.starts, encoded.ends], axis=1)[starts_word]

        found = []
        bounds = np.searchsorted(rows[starts_word], np.arange(len(texts) + 1))
        for its_bytes, words in zip(as_bytes, map(slice, bounds, bounds[1:]), strict=True):
            character_at = np.append(0, np.cumsum(np.frombuffer(its_bytes, np.uint8) & 0xC0 != 0x80))
            found.append(TaggedWords(character_at[byte_spans[words]], *kinds[first_pieces[words]].T))
        return found

    def _read(self, pieces: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        """[pieces, 2], for texts that lie between the `bounds`. Windows of like length are read together."""
        published = settled(self._vocabulary.published)
        windows = [
            range(start, min(start + self._window, end))
            for first, end in itertools.pairwise(bounds)
            for start in range(first, end, self._window)
        ]
        windows.sort(key=len)
        kinds = np.zeros((len(pieces), 2), np.float32)
        while windows:
            width = len(windows[-1]) + 2
            batch = [windows.pop() for _ in range(min(_PIECES_AT_ONCE // width, len(windows)))]
            padded = np.full((len(batch), width), -1, np.int32)
            for row, window in zip(padded, batch, strict=True):
                row[: len(window) + 2] = [published.start, *pieces[window], published.end]
            for row, window in zip(self._kinds(padded).numpy(), batch, strict=True):
                kinds[window] = row[1 : len(window) + 1]
        return kinds
