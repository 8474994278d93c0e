"""SentencePiece's unigram model (Kudo, 2018), as XLM-RoBERTa and CamemBERT use it. `▁` stands for a space."""

import tensorflow as tf

from maskgan_tf.text import regexes
from maskgan_tf.text.composition import Composer
from maskgan_tf.text.lookups.words import PublishedLookup, follows_directly
from maskgan_tf.text.strings import (
    differs_from_previous,
    following,
    matches_in,
    places_between,
    previous,
    replace_matches,
    select,
    splits_of,
    table_of,
)
from maskgan_tf.text.vocabulary import Published, Vocabulary

SPACE_SIGN = "▁"

_MAX_PART_CHARACTERS = 500  # The search takes a round for each character, so a longer run is unknown.
_UNKNOWN_PENALTY = 10.0  # An unknown character scores so much less than the rarest piece.
_DELETED = "\x01"  # Stands for the empty text, which a table cannot return.

# Pieces do not join letters with marks, but they do join marks with each other, so a run of marks is one token.
_MARKS = rf"[^{regexes.SPACE}\pL\pN\pM][^{regexes.SPACE}\pL\pN]+"
# Without a bound, a run of spaces that leads to no word would be read again from each of them.
PATTERN = f"[{regexes.SPACE}]{{0,64}}(?:{_MARKS}|{regexes.WORD})"


class SentencePieceLookup(PublishedLookup):
    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__(vocabulary)
        self._replacements = table_of({old: new or _DELETED for old, new in self._published.replacements.items()}, "")
        self._composition = Composer()
        self._unigram = _Unigram(self._published)

    def usual_spelling(self, word: str) -> str:
        return word if follows_directly(word) else f" {word}"

    def pieces(self, spellings: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        replaced = replace_matches(spellings, "[^ -~]", self._replacements)
        normalised = self._composition(tf.strings.regex_replace(replaced, _DELETED, ""))
        word, parts = matches_in(normalised, r" ?[^ ]+")
        too_long = tf.strings.length(parts, unit="UTF8_CHAR") > _MAX_PART_CHARACTERS
        part, ids = self._unigram(tf.where(too_long, _DELETED, tf.strings.regex_replace(parts, " ", SPACE_SIGN)))
        return tf.gather(word, part), ids


class _Unigram(tf.Module):
    """Cuts each part into the pieces with the highest sum of scores, by the Viterbi algorithm.

    Shapes: C characters in all parts, M lengths that a piece may have.
    """

    def __init__(self, published: Published) -> None:
        super().__init__()
        special = published.special_ids()
        scored = published.pieces[: len(published.scores)]
        ids = {piece: index for index, piece in enumerate(scored) if piece and index not in special}
        self._ids = table_of(ids, -1)
        self._longest = max(map(len, ids))
        self._scores = tf.constant(published.scores, tf.float64)
        self._unknown = published.unknown
        self._unknown_score = tf.constant(min(published.scores) - _UNKNOWN_PENALTY, tf.float64)

    def __call__(self, parts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The pieces of string [W], in order: each one's part and its id, both int32 [P]."""
        part, characters = matches_in(parts, "(?s).")
        sizes = tf.math.unsorted_segment_sum(tf.ones_like(part), part, tf.size(parts))
        left = tf.gather(sizes, part) - places_between(splits_of(sizes))[1]  # [C], characters from each to the end
        ids, scores = self._candidates(characters, left)
        lengths = _best_lengths(scores, left)
        starts = _starts(lengths, left, differs_from_previous(part))

        ids = select(tf.gather(ids, lengths - 1, batch_dims=1), starts)
        part = select(part, starts)
        goes_on_unknown = (ids < 0) & (previous(ids) < 0) & ~differs_from_previous(part)  # Such a run is one piece.
        return select(part, ~goes_on_unknown), select(tf.where(ids < 0, self._unknown, ids), ~goes_on_unknown)

    def _candidates(self, characters: tf.Tensor, left: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """[C, M]: the piece of each length that starts at each character, or -1, and its score."""
        runs = [characters]
        for _ in range(self._longest - 1):
            runs.append(characters + following(runs[-1]))
        lengths = tf.range(1, self._longest + 1)
        ids = tf.where(lengths <= left[:, None], self._ids.lookup(tf.stack(runs, axis=1)), -1)
        otherwise = tf.where(lengths == 1, self._unknown_score, tf.float64.min)
        return ids, tf.where(ids >= 0, tf.gather(self._scores, tf.maximum(ids, 0)), otherwise)


def _best_lengths(scores: tf.Tensor, left: tf.Tensor) -> tf.Tensor:
    """int32 [C]: the length of the first piece in the best cut from each character on. It works back from the ends."""
    options = tf.range(1, scores.shape[1] + 1)

    def step_back(distance: tf.Tensor, totals: tf.Tensor, lengths: tf.Tensor) -> tuple[tf.Tensor, ...]:
        at = tf.cast(tf.where(left == distance), tf.int32)  # [A, 1]
        goes_on = options < distance
        rest = tf.gather(totals, tf.where(goes_on, at + options, 0)) * tf.cast(goes_on, tf.float64)
        sums = tf.gather_nd(scores, at) + rest  # [A, M]
        return (
            distance + 1,
            tf.tensor_scatter_nd_update(totals, at, tf.reduce_max(sums, axis=1)),
            tf.tensor_scatter_nd_update(lengths, at, tf.argmax(sums, axis=1, output_type=tf.int32) + 1),
        )

    longest = tf.reduce_max(left)
    start = (tf.constant(1), tf.zeros_like(left, tf.float64), tf.ones_like(left))
    return tf.while_loop(lambda distance, *_: distance <= longest, step_back, start)[2]


def _starts(lengths: tf.Tensor, left: tf.Tensor, is_first: tf.Tensor) -> tf.Tensor:
    """bool [C]: where pieces start, if one starts at each part's first character."""

    def step_on(at: tf.Tensor, starts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        starts = tf.tensor_scatter_nd_update(starts, at[:, None], tf.ones_like(at))
        length = tf.gather(lengths, at)
        return select(at + length, length < tf.gather(left, at)), starts

    start = (select(tf.range(tf.size(left)), is_first), tf.zeros_like(left))
    vector = tf.TensorShape([None])
    return tf.while_loop(lambda at, _: tf.size(at) > 0, step_on, start, (vector, vector))[1] > 0
