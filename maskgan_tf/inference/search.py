"""The search over whole texts: any length, any number of blanks, blanks of unknown length.

It works left to right in rounds, keeping the best hypotheses of each text. A round takes the next
blanks that fit in one window, tries every combination of their lengths (a *layout*) after every
hypothesis, and fills each by `beam.fill_window`. A short text needs one round. A round holds at most
`MAX_LAYOUTS` layouts, so many ranges cost more rounds and never an explosion.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import tensorflow as tf

from maskgan_tf.data.batching import Batch
from maskgan_tf.inference import beam
from maskgan_tf.inference.beam import NEVER, Rules, Sampler
from maskgan_tf.inference.blanks import ABSENT, HIDDEN, MAX_LENGTH_CHOICES, UNDECIDED, Slots
from maskgan_tf.networks import ops
from maskgan_tf.networks.generator import Generator

MAX_LAYOUTS = MAX_LENGTH_CHOICES
_LOGITS_AT_ONCE = 1 << 23  # Bounds memory: windows are filled in chunks of about this many logits.


class Request(NamedTuple):
    slots: Slots
    openers: tf.Tensor  # int32 [B], the token before each text
    labels: tf.Tensor  # int32 [B]
    whole_text: tf.Tensor | None  # bool [B], rank by the likelihood of all the text, not of the fills
    allowed: tf.Tensor  # bool [V]
    width: tf.Tensor  # hypotheses kept; 1 when sampling
    sampler: Sampler | None


class _Round(NamedTuple):
    """Where a round works in each text; masks are [B, L]."""

    window: tf.Tensor
    region: tf.Tensor  # the slots whose blanks it fills
    counted: tf.Tensor  # the slots that a whole-text score gains
    before: tf.Tensor  # the slot just before the window, if any
    place_values: tf.Tensor  # int32, for reading a blank's length off a layout's number
    layouts: tf.Tensor  # int32 [B]; 0 for a text that is done
    stop: tf.Tensor  # int32 [B], where the next round starts


@dataclass(frozen=True)
class Search:
    """`length` is the window that the model was trained on; a `blind` model has no encoder."""

    generator: Generator
    columns: tf.Tensor
    continues: tf.Tensor
    length: int
    blind: bool

    def run(self, request: Request) -> tuple[tf.Tensor, tf.Tensor]:
        """Tokens [B, width, L] and scores [B, width], best first; minus infinity where no fill is left."""
        slots, width = request.slots, request.width
        at = tf.range(tf.shape(slots.tokens)[1])
        blank_tokens = tf.where(slots.is_blank & (slots.tokens >= 0), HIDDEN, slots.tokens)
        start = (
            tf.zeros_like(request.openers),
            tf.repeat(blank_tokens[:, None], width, axis=1),
            tf.where(tf.range(width) == tf.zeros_like(request.openers)[:, None], 0.0, NEVER),
        )
        _, tokens, scores = tf.while_loop(
            lambda done, *_: tf.reduce_any(slots.is_blank & (at >= done[:, None])),
            lambda *state: self._advance(request, *state),
            start,
            tuple(tf.TensorShape([None] * rank) for rank in (1, 3, 2)),
            parallel_iterations=1,
        )
        return tokens, scores

    def _plan(self, slots: Slots, done: tf.Tensor) -> _Round:
        size = tf.shape(slots.tokens)[1]
        at = tf.range(size)
        required = (slots.tokens != ABSENT) & (slots.extra == 0)
        rank = tf.cumsum(tf.cast(required, tf.int32), axis=1, exclusive=True)  # Optional slots do not count.
        total = tf.reduce_sum(tf.cast(required, tf.int32), axis=1, keepdims=True)
        todo = slots.is_blank & (at >= done[:, None])
        first_rank = tf.reduce_min(tf.where(todo, rank, size), axis=1, keepdims=True)
        begin = tf.maximum(tf.minimum(first_rank - self.length // 2, total - self.length), 0)
        end = begin + self.length
        # A blank near the window's end waits for the next round, where it has text on both sides.
        limit = tf.where(end >= total, total, end - self.length // 4)
        factors = tf.cast(tf.where(todo & (slots.extra == 1), slots.choices, 1), tf.float32)
        products = tf.cast(tf.minimum(tf.math.cumprod(factors, axis=1), 1e6), tf.int32)
        stop = tf.reduce_min(tf.where(todo & ((rank >= limit) | (products > MAX_LAYOUTS)), at, size), axis=1)
        region = todo & (at < stop[:, None])
        window = (rank >= begin) & (rank < end)
        return _Round(
            window,
            region,
            window & (at >= done[:, None]) & (at < stop[:, None]),
            required & (rank == begin - 1),
            tf.maximum(products // slots.choices, 1),
            tf.reduce_max(tf.where(region, products, 0), axis=1),
            stop,
        )

    def _advance(
        self, request: Request, done: tf.Tensor, tokens: tf.Tensor, scores: tf.Tensor
    ) -> tuple[tf.Tensor, ...]:
        width, plan = request.width, self._plan(request.slots, done)
        most = tf.reduce_max(plan.layouts)
        # A problem is one layout after one hypothesis of one text.
        problems = tf.cast(
            tf.where((scores > NEVER)[..., None] & (tf.range(most) < plan.layouts[:, None, None])), tf.int32
        )
        text = problems[:, 0]
        slots, mine = tf.nest.map_structure(lambda x: tf.gather(x, text), (request.slots, plan))
        laid_out = tf.gather_nd(tokens, problems[:, :2])
        length_choice = problems[:, 2:] // mine.place_values % slots.choices
        laid_out = tf.where(
            mine.region & (laid_out == UNDECIDED), tf.where(slots.extra <= length_choice, HIDDEN, ABSENT), laid_out
        )

        present = mine.window & (laid_out >= HIDDEN)
        numbered = tf.cumsum(tf.cast(present, tf.int32), axis=1)
        column, lengths = tf.maximum(numbered - 1, 0), numbered[:, -1]
        exists = tf.sequence_mask(lengths, tf.maximum(tf.reduce_max(lengths), 1))
        source = tf.searchsorted(numbered, tf.cumsum(tf.ones_like(exists, tf.int32), axis=1))

        def windowed(x: tf.Tensor) -> tf.Tensor:
            return tf.gather(x, tf.where(exists, source, 0), batch_dims=1)

        seen, missing = windowed(laid_out), exists & windowed(mine.region)
        opener = tf.where(
            tf.reduce_any(mine.before, 1),
            tf.reduce_sum(tf.where(mine.before, laid_out, 0), 1),
            tf.gather(request.openers, text),
        )
        targets = tf.maximum(seen, 0)
        inputs = tf.concat([opener[:, None], targets[:, :-1]], axis=1)
        batch = Batch(inputs, targets, missing, exists & (seen >= 0), lengths, tf.gather(request.labels, text))
        follows_blank = tf.pad(windowed(slots.is_blank)[:, :-1], [[0, 0], [1, 0]])
        starts_word = windowed(slots.starts_word) & ~follows_blank
        by_text = False if request.whole_text is None else tf.gather(request.whole_text, text)[:, None]
        counted = exists & windowed(mine.counted) & by_text
        sampler = request.sampler and request.sampler.fork(tf.reduce_sum(done))
        filled, fill_scores, text_scores = self._solve(
            request, batch.blind() if self.blind else batch, starts_word, windowed(slots.tokens), counted, sampler
        )

        gain = tf.where((fill_scores > NEVER) & by_text, text_scores, fill_scores)
        totals = tf.gather_nd(scores, problems[:, :2])[:, None] + gain
        keys = totals
        if sampler:  # Draws a layout in proportion to an estimate of the text's probability with it.
            uniform = tf.random.stateless_uniform(tf.shape(totals), sampler.fork(-1).seed, 1e-20, alg="philox")
            keys = tf.where(totals > NEVER, gain - fill_scores - tf.math.log(-tf.math.log(uniform)), NEVER)
        count = tf.shape(scores)[0]
        grid = tf.tensor_scatter_nd_update(tf.fill([count, width, most, width], NEVER), problems, keys)
        best, choice = tf.math.top_k(tf.reshape(grid, [count, -1]), width)
        numbers = tf.scatter_nd(problems, tf.range(tf.size(text)), [count, width, most])
        problem = tf.gather(tf.reshape(numbers, [count, -1]), choice // width, batch_dims=1)
        winner = tf.stack([problem, choice % width], axis=2)
        spread = tf.gather(tf.gather_nd(filled, winner), tf.gather(column, problem), batch_dims=2)
        new_tokens = tf.where(tf.gather(mine.region & present, problem), spread, tf.gather(laid_out, problem))
        new_scores = tf.where(best > NEVER, tf.gather_nd(totals, winner), NEVER)
        # A text with no hypothesis left ends here, as one that is done does.
        active = plan.layouts > 0
        stop = tf.where(tf.reduce_any(best > NEVER, axis=1), plan.stop, tf.shape(tokens)[2])
        return (
            stop,
            tf.where(active[:, None, None], new_tokens, tokens),
            tf.where(active[:, None], new_scores, scores),
        )

    def _solve(
        self,
        request: Request,
        batch: Batch,
        starts_word: tf.Tensor,
        forced: tf.Tensor,
        counted: tf.Tensor,
        sampler: Sampler | None,
    ) -> list[tf.Tensor]:
        """Fills the windows a chunk at a time: tokens [M, K, T], and two kinds of score [M, K]."""
        width, generator = request.width, self.generator
        logits_each = (
            width * generator.embedding.vocab_size * tf.maximum(tf.reduce_max(ops.count_through_last(counted)) // 4, 1)
        )
        chunk = tf.maximum(_LOGITS_AT_ONCE // logits_each, 1)
        chunks = (tf.shape(forced)[0] + chunk - 1) // chunk

        def solve(n: tf.Tensor, results: list[tf.TensorArray]) -> tuple[tf.Tensor, Any]:
            part, starts, ids, scored = tf.nest.map_structure(
                lambda x: x[n * chunk : (n + 1) * chunk], (batch, starts_word, forced, counted)
            )
            rules = Rules(request.allowed, self.continues, starts, ids)
            tokens, scores = beam.fill_window(generator, self.columns, part, rules, width, sampler and sampler.fork(n))

            def whole_text() -> tf.Tensor:
                texts, where = tf.nest.map_structure(lambda x: tf.repeat(x, width, axis=0), (part, scored))
                texts = texts._replace(targets=tf.reshape(tokens, tf.shape(texts.targets)))
                return tf.reshape(beam.text_log_prob(generator, texts, where), tf.shape(scores))

            rescored = (
                scores if request.whole_text is None else tf.cond(tf.reduce_any(scored), whole_text, lambda: scores)
            )
            values = (tokens, scores, rescored)
            return n + 1, [array.write(n, value) for array, value in zip(results, values, strict=True)]

        kinds = ((tf.int32, 3), (tf.float32, 2), (tf.float32, 2))
        empty = [tf.TensorArray(dtype, chunks, infer_shape=False, element_shape=[None] * rank) for dtype, rank in kinds]
        return [
            array.concat()
            for array in tf.while_loop(lambda n, _: n < chunks, solve, (0, empty), parallel_iterations=1)[1]
        ]
