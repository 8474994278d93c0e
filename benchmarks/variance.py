"""Variance and cost of each gradient estimator, on a run that has finished its `dis` stage.

  .venv/bin/python benchmarks/variance.py RUN [ESTIMATOR ...]

The variance is that of the generator's gradient on one batch and mask, over fresh samples, summed
over all weights and averaged over batches. For a like-for-like comparison, every estimator uses the
same discriminator, which under `aligned` is the word head that `full_vocabulary` needs.
"""

import statistics
import sys
import time

import numpy as np

from maskgan_tf.cli import console

console.set_up()
console.load_tensorflow()

import tensorflow as tf  # noqa: E402

from maskgan_tf.data.batching import BATCH_SPEC, Batch  # noqa: E402
from maskgan_tf.data.preparation import load_corpus  # noqa: E402
from maskgan_tf.models.noise import Noise  # noqa: E402
from maskgan_tf.store.run import Run  # noqa: E402
from maskgan_tf.store.snapshots import Snapshot  # noqa: E402
from maskgan_tf.training.stages import GAN  # noqa: E402
from maskgan_tf.training.trainers import build_trainer  # noqa: E402

BATCHES, DRAWS, TIMED_STEPS = 2, 8, 5
ESTIMATORS = {
    "critic": {"baseline_method": "critic", "reward": "sampled"},
    "none": {"baseline_method": "none", "reward": "sampled"},
    "ema": {"baseline_method": "ema", "reward": "sampled"},
    "dis_batch": {"baseline_method": "dis_batch", "reward": "sampled"},
    "leave_one_out": {"baseline_method": "leave_one_out", "num_rollouts": 4, "reward": "sampled"},
    "full_vocabulary": {"baseline_method": "critic", "reward": "full_vocabulary"},
    "critic_0.3": {"baseline_method": "critic", "reward": "sampled", "rl_discount_rate": 0.3},
    "full_vocabulary_0.3": {"baseline_method": "critic", "reward": "full_vocabulary", "rl_discount_rate": 0.3},
}


def measure(snapshot: Snapshot, settings: dict) -> tuple[float, float]:
    """The variance, and the seconds of a whole `gan` step."""
    config = snapshot.config.replace(**settings, gan_learning_rate=0.0, dis_learning_rate=0.0, critic_learning_rate=0.0)
    trainer = build_trainer(GAN, config, load_corpus(config.data))
    trainer.family.load_matching(snapshot.arrays)
    steps = []
    for step in range(TIMED_STEPS + 1):
        began = time.perf_counter()
        steps.append((trainer.step(step, 0)["reward"], time.perf_counter() - began))
    average_reward = statistics.mean(reward for reward, _ in steps)

    @tf.function(input_signature=[BATCH_SPEC, tf.TensorSpec([2], tf.int64)], autograph=False)
    def gradient(batch: Batch, seed: tf.Tensor) -> tf.Tensor:
        blanks = tf.reduce_sum(tf.cast(batch.missing, tf.float32))
        gradients, _ = trainer.steps.generator_gradients(Noise(seed), blanks, batch, tf.constant(average_reward))
        return tf.concat([tf.reshape(part, [-1]) for part in gradients["generator"]], 0)

    draws = ([gradient(trainer.draw(100 + b, 0)[0], np.array([b, n])) for n in range(DRAWS)] for b in range(BATCHES))
    variance = statistics.mean(float(np.var(gradients, axis=0, ddof=1).sum()) for gradients in draws)
    return variance, statistics.median(seconds for _, seconds in steps[1:])


def main() -> None:
    snapshot, first = Run(sys.argv[1]).model("dis"), None
    for name in sys.argv[2:] or ESTIMATORS:
        variance, seconds = measure(snapshot, ESTIMATORS[name])
        first = first or (variance, seconds)
        print(
            f"{name:26} variance {variance:.3g} ({variance / first[0]:.2f}x)",
            f"step {seconds:.2f} s ({seconds / first[1]:.2f}x)",
            flush=True,
        )


if __name__ == "__main__":
    main()
