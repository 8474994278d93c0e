"""The discriminator: a head on the fills' outputs. The queries' outputs, which have not seen them, go to the critic."""

import tensorflow as tf

from maskgan_tf.data.batching import Batch
from maskgan_tf.models.compute import dimension
from maskgan_tf.models.interface import Discriminator, Verdict
from maskgan_tf.models.layers import Score
from maskgan_tf.models.masked_lm.generator import blanks_up_to
from maskgan_tf.models.masked_lm.transformer import Rows, Transformer
from maskgan_tf.models.noise import NO_DROPOUT, Dropout, dropped
from maskgan_tf.models.positions import Path, Positions, count_through_last


class MaskedLmDiscriminator(Discriminator):
    def __init__(self, transformer: Transformer) -> None:
        super().__init__(transformer.compute)
        self.embedding = transformer.embedding
        self.transformer = transformer
        self.head = Score(self.compute, transformer.sizes.width)
        self.built = True

    def call(self, batch: Batch, tokens: tf.Tensor, where: tf.Tensor, dropout: Dropout = NO_DROPOUT) -> Verdict:
        path = Path.only(blanks_up_to(batch.given, where), self.compute)
        asked = path.cut(where, axis=2) & path.inside[:, None]  # [B, K, S]
        each = tf.range(path.steps)
        steps = tf.concat([each, each], 0)
        rows = Rows(
            steps=steps,
            is_fill=tf.concat([each >= 0, each < 0], 0),
            at=tf.gather(path.at, steps, axis=1),
            tokens=tf.gather(path.cut(tokens, axis=2), steps, axis=2),
            live=tf.concat([each < count_through_last(asked)[..., None], asked], axis=2),
            outputs=tf.concat([asked, asked], axis=2),
        )
        outputs, _ = self.transformer.read_rows(self.transformer.read_context(batch), rows)

        judged = Positions(where, self.compute)
        step = tf.gather_nd(path.step_of, tf.stack([judged.rows, judged.columns], axis=1))
        fill_rows = judged.flat // dimension(where, 2) * 2 * path.steps + step
        flat = tf.reshape(outputs, [-1, outputs.shape[3]])
        mask = dropout.mask(dimension(where, 0), outputs.shape[3])
        after = dropped(self.compute.take(flat, fill_rows), mask, judged.rows)
        return Verdict(tokens, where, judged.put(self.head(after)), self.compute.take(flat, fill_rows + path.steps))
