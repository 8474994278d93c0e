"""The options of the adversarial stages."""

import statistics
import time
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

import maskgan_tf
from benchmarks import models
from benchmarks.harness import Row, Work, table
from maskgan_tf.data.batching import BATCH_SPEC, Batch
from maskgan_tf.data.preparation import load_corpus
from maskgan_tf.models.noise import Noise
from maskgan_tf.store.run import Run
from maskgan_tf.store.snapshots import Snapshot
from maskgan_tf.training.stages import GAN
from maskgan_tf.training.trainers import build_trainer

_BATCHES = 2
_DRAWS = 8
_TIMED_STEPS = 5
_ESTIMATORS = (
    {"baseline_method": "critic"},
    {"baseline_method": "none"},
    {"baseline_method": "ema"},
    {"baseline_method": "dis_batch"},
    {"baseline_method": "leave_one_out", "num_rollouts": 4},
    {"reward": "full_vocabulary"},
    {"rl_discount_rate": 0.3},
    {"rl_discount_rate": 0.3, "reward": "full_vocabulary"},
)

_SMALL = ("--data_set=demo", "--vocab_size=1000", "--rnn_size=48", "--sequence_length=16", "--gen_keep_prob=1")
_MLE = ("--stages=mle", "--mle_steps=500")
_UNGUARDED = ("--stages=gan", "--gan_steps=80", "--gan_learning_rate=1e-3", "--dis_learning_rate=3e-3")
_UNGUARDED += ("--guard_perplexity_ratio=1e6", "--guard_diversity_drop=100")
_MLE_OPTIONS = ("", "--curriculum_start=4", "--is_present_rate_decay=0.15")
_GAN_OPTIONS = ("", "--likelihood_weight=0.3", "--kl_weight=0.3", "--entropy_weight=0.05")


@table(minutes=3)
def estimators(work: Work) -> Iterator[Row]:
    """The variance of the generator's gradient on one batch and mask, over fresh samples, and the time of a `gan` step.
    Both are relative to the first row, which is the default. The model is the LSTM of Banking77 after `dis`."""
    snapshot = Run(models.on_lines(work, "Banking77").path).model("dis")
    measured = [_variance_and_seconds(snapshot, settings) for settings in _ESTIMATORS]
    for settings, figures in zip(_ESTIMATORS, measured, strict=True):
        variance, seconds = np.divide(figures, measured[0])
        flags = " ".join(f"--{name}={value}" for name, value in settings.items())
        yield {"Estimator": f"`{flags}`", "Variance": f"{variance:.2f}", "Time": f"{seconds:.1f}"}


def _variance_and_seconds(snapshot: Snapshot, settings: dict[str, object]) -> tuple[float, float]:
    config = snapshot.config.replace(**settings, gan_learning_rate=0.0, dis_learning_rate=0.0, critic_learning_rate=0.0)
    trainer = build_trainer(GAN, config, load_corpus(config.data))
    trainer.family.load_matching(snapshot.arrays)
    rewards = []
    times = []
    for step in range(1 + _TIMED_STEPS):
        began = time.perf_counter()
        rewards.append(trainer.step(step, 0)["reward"])
        times.append(time.perf_counter() - began)
    average_reward = tf.constant(statistics.mean(rewards))

    @tf.function(input_signature=[BATCH_SPEC, tf.TensorSpec([2], tf.int64)], autograph=False)
    def gradient(batch: Batch, seed: tf.Tensor) -> tf.Tensor:
        blanks = tf.reduce_sum(tf.cast(batch.missing, tf.float32))
        gradients, _ = trainer.steps.generator_gradients(Noise(seed), blanks, batch, average_reward)
        return tf.concat([tf.reshape(part, [-1]) for part in gradients["generator"]], 0)

    variances = []
    for number in range(_BATCHES):
        batch = trainer.draw(100 + number, 0).batch
        gradients = [gradient(batch, np.array([number, draw])) for draw in range(_DRAWS)]
        variances.append(float(np.var(gradients, axis=0, ddof=1).sum()))
    return statistics.mean(variances), statistics.median(times[1:])


@table(minutes=2)
def techniques(work: Work) -> Iterator[Row]:
    """A small LSTM takes 500 `mle` steps on the demo's text, and then 80 `gan` steps at a high rate with no collapse
    guard. A second such model judges 1,000 samples. There is one seed, so the figures are rough."""
    judge = work.train("demo-judge", *_SMALL, *_MLE, "--seed=1").path
    after_mle = (*_UNGUARDED, f"--init_from={work.path('runs/demo-mle')}")
    for stage, flags, options in (("mle", _MLE, _MLE_OPTIONS), ("gan", after_mle, _GAN_OPTIONS)):
        for option in options:
            run = work.train(f"demo-{stage}{option}", *_SMALL, *flags, *option.split()).path
            results = maskgan_tf.evaluate(run, judge=judge)
            yield {
                "Stage and option": f"`{stage} {option}`".replace(" `", "`"),
                "Infill perplexity": f"{results['infill_perplexity']:.1f}",
                "Judge perplexity": f"{results['samples']['judge_perplexity']:.1f}",
                "Unique 4-grams, %": f"{results['samples']['unique_4grams']:.1f}",
            }
