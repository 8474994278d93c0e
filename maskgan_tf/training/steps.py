"""The compiled updates. Each is traced once, whatever the batch size and length.

Every replica receives the whole global batch and keeps its own rows, and every result is global, so
the loop around these steps is the same on one device and on many.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from maskgan_tf import losses
from maskgan_tf.config import Config
from maskgan_tf.data.batching import BATCH_SPEC, Batch
from maskgan_tf.networks import ops, softmax
from maskgan_tf.networks.maskgan import MaskGAN
from maskgan_tf.networks.ops import Dropout, Noise
from maskgan_tf.training import objectives
from maskgan_tf.training.objectives import Adversarial, Sums
from maskgan_tf.training.optimizer import Optimizer

_SEED, _NUMBER = tf.TensorSpec([2], tf.int64), tf.TensorSpec([], tf.float32)


class _Steps:
    optimizers: dict[str, Optimizer]

    def __init__(self, model: MaskGAN, config: Config) -> None:
        self.model, self.config = model, config
        self._strategy = tf.distribute.get_strategy()
        self._replicas = self._strategy.num_replicas_in_sync

    def _compiled(self, step: Callable, *specs: Any) -> Callable:
        def on_every_replica(*arguments: Any) -> Any:
            if self._replicas == 1:
                return step(*arguments)
            return self._strategy.experimental_local_results(self._strategy.run(step, arguments))[0]

        return tf.function(on_every_replica, input_signature=[BATCH_SPEC, _SEED, *specs], autograph=False)

    def _local(self, compute: Callable, seed: tf.Tensor, batch: Batch, rows: Any, *arguments: Any) -> Any:
        """Calls `compute(noise, count, rows, *arguments)` with this replica's share of the `rows`."""
        replicas = self._replicas
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group if replicas > 1 else 0
        if replicas > 1:
            rows = tf.nest.map_structure(lambda x: x[replica::replicas], rows)

        def seeded(seed: tf.Tensor, replica: Any, *rest: Any) -> Any:
            return compute(Noise(seed, replica, replicas), *rest)

        compiled = (
            tf.function(seeded, jit_compile=True, autograph=False) if self.config.training.jit_compile else seeded
        )
        return compiled(seed, replica, _blanks(batch), rows, *arguments)

    def _gradients(
        self, tape: tf.GradientTape, loss: tf.Tensor, count: tf.Tensor, *optimizers: str
    ) -> dict[str, list[tf.Tensor]]:
        variables = {name: self.optimizers[name].variables for name in optimizers}
        gradients = tape.gradient(loss, {k: [v.value for v in vs] for k, vs in variables.items()}, 1 / count)
        return {
            name: [
                tf.zeros(v.shape) if g is None else _dense(g, v.shape[0])
                for g, v in zip(gradients[name], variables[name], strict=True)
            ]
            for name in optimizers
        }

    def _update(
        self, batch: Batch, gradients: dict[str, list[tf.Tensor]], sums: Sums, rates: dict[str, Any], step: tf.Tensor
    ) -> Sums:
        """Applies the gradients, and returns the statistics for each blank of the global batch."""
        totals = tf.stack(list(sums.values()))
        if self._replicas > 1:
            totals = tf.distribute.get_replica_context().all_reduce("SUM", totals)
        means = dict(zip(sums, tf.unstack(totals / _blanks(batch)), strict=True))
        for name, gradient in gradients.items():
            means[f"{name}_gradient_norm"] = self.optimizers[name].apply(gradient, rates[name], step)
        return means


def _blanks(batch: Batch) -> tf.Tensor:
    return tf.maximum(tf.reduce_sum(tf.cast(batch.missing, tf.float32)), 1.0)


def _dense(gradient: Any, rows: int) -> tf.Tensor:
    if isinstance(gradient, tf.IndexedSlices):
        return tf.math.unsorted_segment_sum(gradient.values, gradient.indices, rows)
    return gradient


class LikelihoodSteps(_Steps):
    """`lm` and `mle`. With `carry`, each row's state goes on from the window before."""

    def __init__(self, model: MaskGAN, config: Config, carry: bool) -> None:
        super().__init__(model, config)
        self._carry, training = carry, config.training
        variables = model.trained_by("generator")
        self.optimizers = {
            "generator": Optimizer(
                "generator", variables, training.grad_clipping, training.optimizer, training.weight_decay or 0.0
            )
        }
        self.update = self._compiled(
            self._step, model.generator.decoder.state_spec(), _NUMBER, _NUMBER, tf.TensorSpec([], tf.int32)
        )

    def _compute(
        self, noise: Noise, count: tf.Tensor, rows: tuple[Batch, Any], words: softmax.Shortlist | None
    ) -> tuple:
        (batch, state), generator, training = rows, self.model.generator, self.config.training
        dropout = Dropout(noise, training.gen_keep_prob or 1.0, training.recurrent_dropout)
        with tf.GradientTape() as tape:
            features, wanted, next_state = generator.read_window(batch, dropout, state if self._carry else None)
            if words:
                log_probs = generator.sampled_log_probs(features, wanted.take(batch.targets), words)
                loss = tf.reduce_sum(losses.likelihood_loss(wanted.put(log_probs), batch.missing))
            else:
                loss = objectives.likelihood(generator, batch, features, wanted)
        return self._gradients(tape, loss, count, "generator"), {"loss": loss}, next_state or state

    def _step(
        self, batch: Batch, seed: tf.Tensor, state: Any, rate: tf.Tensor, step: tf.Tensor, samples: tf.Tensor
    ) -> tuple[Sums, Any]:
        words = None
        if self.config.training.sampled_softmax:  # From the global batch, so that all replicas use the same words.
            size, uniform = self.model.generator.embedding.vocab_size, tf.random.stateless_uniform([], seed)
            words = softmax.shortlist(batch.targets[batch.missing], size, samples, uniform)
        gradients, sums, next_state = self._local(self._compute, seed, batch, (batch, state), words)
        if self._replicas > 1 and self._carry:
            joined = tf.distribute.get_replica_context().all_gather(
                tf.nest.map_structure(lambda x: x[:, None], next_state), 1
            )
            next_state = tf.nest.map_structure(lambda x, like: tf.reshape(x, tf.shape(like)), joined, state)
        return self._update(batch, gradients, sums, {"generator": rate}, step), next_state if self._carry else state


class AdversarialSteps(_Steps):
    """`dis` and, with `trains_generator`, `gan`."""

    def __init__(self, game: Adversarial, config: Config, trains_generator: bool) -> None:
        super().__init__(game.model, config)
        self.game, training = game, config.training
        kinds = {"discriminator": "adam", "critic": "adam"} | (
            {"generator": training.optimizer} if trains_generator else {}
        )
        self.optimizers = {
            name: Optimizer(name, self.model.trained_by(name), training.grad_clipping, kind)
            for name, kind in kinds.items()
        }
        self.update_discriminator = self._compiled(self._discriminator_step, _NUMBER)
        self.update_generator = self._compiled(self._generator_step, _NUMBER, _NUMBER, _NUMBER)

    def discriminator_gradients(self, noise: Noise, count: tf.Tensor, batch: Batch) -> tuple[dict, Sums]:
        fake = self.game.sample(batch, self.game.encode(batch, noise), noise)
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch([v.value for name in ("discriminator", "critic") for v in self.optimizers[name].variables])
            dis_loss, critic_loss, sums = self.game.discriminator_losses(batch, fake, noise)
            both = dis_loss + critic_loss  # Neither loss reaches the other's variables.
        return self._gradients(tape, both, count, "discriminator", "critic"), sums

    def generator_gradients(
        self, noise: Noise, count: tf.Tensor, batch: Batch, average_reward: tf.Tensor
    ) -> tuple[dict, Sums]:
        with tf.GradientTape() as tape:
            context = self.game.encode(batch, noise)
            with tape.stop_recording():
                texts, contexts = ops.tile((batch, context), self.config.gan.num_rollouts)
                fake = self.game.sample(texts, contexts, noise)
            loss, _, sums = self.game.generator_loss(tape, batch, context, fake, noise, average_reward)
        return self._gradients(tape, loss, count, "generator"), sums

    def _discriminator_step(self, batch: Batch, seed: tf.Tensor, step: tf.Tensor) -> Sums:
        gan = self.config.gan
        rates = {"discriminator": tf.constant(gan.dis_learning_rate), "critic": tf.constant(gan.critic_learning_rate)}
        gradients, sums = self._local(self.discriminator_gradients, seed, batch, batch)
        return self._update(batch, gradients, sums, rates, step)

    def _generator_step(
        self, batch: Batch, seed: tf.Tensor, rate: tf.Tensor, step: tf.Tensor, average_reward: tf.Tensor
    ) -> Sums:
        gradients, sums = self._local(self.generator_gradients, seed, batch, batch, average_reward)
        return self._update(batch, gradients, sums, {"generator": rate}, step)
