"""What a SavedModel can be asked. `docs/export.md` describes each signature."""

import inspect
from collections.abc import Callable

import tensorflow as tf

from maskgan_tf.decoding.sampling import NEVER, Sampler
from maskgan_tf.inference.graph.fill import FillArrays, FillGraph, GraphFeatures, SearchOptions
from maskgan_tf.inference.graph.tensors import IDS, NUMBER, REAL, ROWS, TEXTS, compiled
from maskgan_tf.inference.graph.unlisted import unlisted_words
from maskgan_tf.inference.graph.words import score_words
from maskgan_tf.inference.options import MAX_FILLS, MAX_SAMPLE_LENGTH, Decoding
from maskgan_tf.text.blanks import EMPTY, Slots
from maskgan_tf.text.strings import select, stable_order

Outputs = dict[str, tf.Tensor]

_BLANK_ID = -1
_PADDING_ID = -2
_LEAST_TEMPERATURE = 1e-3
_BAD_NUM_FILLS = f"num_fills must be from 1 to {MAX_FILLS:,}."


class Signatures:
    """Its methods are the signatures. The `marker` and the `label` hold for every call."""

    def __init__(self, graph: FillGraph, marker: str, label: int) -> None:
        self._graph = graph
        self.unlisted = unlisted_words(graph.reader)
        self._marker = marker
        self._label = label
        self._beam_size = Decoding().beam_size
        self._beam = compiled(self._search, TEXTS, IDS)  # Three signatures share it.

    def by_name(self) -> dict[str, Callable]:
        specs: dict[Callable, list[tf.TensorSpec]] = {
            self.serving_default: [TEXTS],
            self.ranked_fills: [TEXTS, IDS],
            self.fills: [TEXTS, NUMBER],
            self.sample_fills: [TEXTS, REAL, NUMBER],
            self.sample: [TEXTS, NUMBER, REAL, NUMBER],
            self.fill_ids: [ROWS],
            self.vocabulary: [],
            self.looks_real: [TEXTS],
        }
        return {method.__name__: _with_named_inputs(method, inputs) for method, inputs in specs.items()}

    def serving_default(self, text: tf.Tensor) -> Outputs:
        filled = self._beam(text, tf.ones_like(text, tf.int32))
        return _unless_problem(filled.first_problem(), {"text": filled.texts[:, 0]})

    def ranked_fills(self, text: tf.Tensor, num_fills: tf.Tensor) -> Outputs:
        """Every input and output has a row for each text, and no row can fail another."""
        is_possible = (num_fills >= 1) & (num_fills <= MAX_FILLS)
        num_fills = tf.where(is_possible, num_fills, 1)
        filled = self._beam(text, num_fills)
        error = tf.where(is_possible, filled.first_problem(), _BAD_NUM_FILLS)
        outputs = _ranked(filled, tf.where(error == "", num_fills, 0), tf.maximum(tf.reduce_max(num_fills), 1))
        exists = outputs["score"] > NEVER
        # Minus infinity is not JSON.
        score = tf.maximum(outputs["score"], tf.float32.min)
        return outputs | {"score": score, "count": tf.reduce_sum(tf.cast(exists, tf.int32), axis=1), "error": error}

    def fills(self, text: tf.Tensor, num_fills: tf.Tensor) -> Outputs:
        num_fills = _checked(num_fills, 1, MAX_FILLS, _BAD_NUM_FILLS)
        each = tf.fill(tf.shape(text), num_fills)
        filled = self._beam(text, each)
        return _unless_problem(filled.first_problem(), _ranked(filled, each, num_fills))

    def sample_fills(self, text: tf.Tensor, temperature: tf.Tensor, seed: tf.Tensor) -> Outputs:
        options = self._options(tf.ones_like(text, tf.int32), 1, _sampler(text, temperature, seed))
        filled = self._graph.fill(text, self._marker, options, GraphFeatures())
        return _unless_problem(filled.first_problem(), {"text": filled.texts[:, 0], "score": filled.scores[:, 0]})

    def sample(self, prompt: tf.Tensor, length: tf.Tensor, temperature: tf.Tensor, seed: tf.Tensor) -> Outputs:
        length = _checked(length, 1, MAX_SAMPLE_LENGTH, f"length must be from 1 to {MAX_SAMPLE_LENGTH:,}.")
        options = self._options(tf.ones_like(prompt, tf.int32), 1, _sampler(prompt, temperature, seed))
        written = self._graph.write(prompt, length, options)
        return _unless_problem(written.problem, {"text": written.texts[:, 0]})

    def fill_ids(self, ids: tf.Tensor) -> Outputs:
        last = len(self._graph.vocabulary) - 1
        ids = _checked(ids, _PADDING_ID, last, f"ids must be from 0 to {last}, -1 for a blank, or -2 for padding.")
        padded = tf.pad(ids, [[0, 0], [0, 1]], constant_values=_PADDING_ID)
        slots = Slots.of_tokens(tf.where(padded == _PADDING_ID, EMPTY, tf.maximum(padded, 0)), padded == _BLANK_ID)
        found = self._graph.fill_slots(slots, self._options(tf.fill(tf.shape(ids)[:1], self._beam_size), 1))
        return {"ids": tf.where(ids == _BLANK_ID, found.tokens[:, 0, :-1], ids), "score": found.scores[:, 0]}

    def vocabulary(self) -> Outputs:
        return {"tokens": tf.identity(self._graph.tokenizer.tokens)}

    def looks_real(self, text: tf.Tensor) -> Outputs:
        labels = tf.fill(tf.shape(text), self._label)
        scores = score_words(self._graph.reader, self._graph.tokenizer, self.unlisted, text, labels)
        words = tf.RaggedTensor.from_value_rowids(scores.words, scores.row, tf.size(text), validate=False)
        return {"tokens": words.to_tensor(""), "probability": words.with_values(scores.looks_real).to_tensor(0.0)}

    def _search(self, texts: tf.Tensor, num_fills: tf.Tensor) -> FillArrays:
        options = self._options(tf.maximum(num_fills, self._beam_size), tf.maximum(tf.reduce_max(num_fills), 1))
        return self._graph.fill(texts, self._marker, options, GraphFeatures())

    def _options(self, widths: tf.Tensor, wanted: tf.Tensor | int, sampler: Sampler | None = None) -> SearchOptions:
        return SearchOptions(
            labels=tf.fill(tf.shape(widths), self._label),
            allowed=tf.constant(self._graph.classes.fill),
            widths=widths,
            wanted=wanted,
            alternatives=tf.constant(0),
            whole_text=tf.constant(False),
            sampler=sampler,
        )


def _with_named_inputs(method: Callable, specs: list[tf.TensorSpec]) -> Callable:
    names = inspect.signature(method).parameters
    return compiled(
        method, *(tf.TensorSpec(spec.shape, spec.dtype, name) for name, spec in zip(names, specs, strict=True))
    )


def _ranked(filled: FillArrays, counts: tf.Tensor, columns: tf.Tensor) -> Outputs:
    """[B, columns]: the best `counts` [B] fills of each text, and then empty ones."""
    scores = filled.scores[:, :columns]
    exists = (scores > NEVER) & (tf.range(tf.shape(scores)[1]) < counts[:, None])
    splits = filled.parsed.splits
    has_blank = (splits[1:] - splits[:-1] > 1)[:, None]  # A tensor has no null, so the others get 0.
    return {
        "text": tf.where(exists, filled.texts[:, :columns], ""),
        "blanks": tf.where(exists[..., None], filled.blanks[:, :columns], ""),
        "score": tf.where(exists, scores, NEVER),
        "probability": tf.where(exists & has_blank, tf.cast(filled.probabilities[:, :columns], tf.float32), 0.0),
    }


def _sampler(texts: tf.Tensor, temperature: tf.Tensor, seed: tf.Tensor) -> Sampler:
    """The second of two equal texts gets the second draw, and so on."""
    temperature = _checked(temperature, 0.0, tf.float32.max, "temperature must be 0 or more.")
    _, group = tf.unique(texts)
    order = stable_order(group)
    in_order = tf.gather(group, order)
    earlier_equals = tf.range(tf.size(order)) - tf.searchsorted(in_order, in_order)
    first_draw = tf.gather(earlier_equals, tf.math.invert_permutation(order))
    return Sampler(tf.maximum(temperature, _LEAST_TEMPERATURE), tf.constant(0), tf.constant(1.0), seed, first_draw)


def _checked(value: tf.Tensor, low: float, high: float, message: str) -> tf.Tensor:
    with tf.control_dependencies([tf.debugging.Assert(tf.reduce_all((value >= low) & (value <= high)), [message])]):
        return tf.identity(value)


def _unless_problem(problems: tf.Tensor, outputs: Outputs) -> Outputs:
    """Fails the call if a text has a problem, and names its row, counted from 0."""
    named = "Row " + tf.strings.as_string(tf.range(tf.size(problems))) + ": " + problems
    check = tf.debugging.Assert(tf.reduce_all(problems == ""), [select(named, problems != "")], summarize=10)
    with tf.control_dependencies([check]):
        return {name: tf.identity(value) for name, value in outputs.items()}
