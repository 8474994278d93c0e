"""The compiled updates. Each is traced once, whatever the batch size and length.

Every replica receives the whole global batch and keeps its own rows, and every result is global, so
the loop around these steps is the same on one device and on many.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from maskgan_tf.config import Config
from maskgan_tf.data.batching import BATCH_SPEC, Batch
from maskgan_tf.decoding.rollout import Rollout
from maskgan_tf.models import softmax
from maskgan_tf.models.family import Family
from maskgan_tf.models.interface import Generator, State, spec_of
from maskgan_tf.models.noise import Dropout, Noise
from maskgan_tf.objectives import losses
from maskgan_tf.objectives.adversarial import Adversarial, Sums
from maskgan_tf.objectives.losses import likelihood_loss
from maskgan_tf.training.runtime.optimizer import Optimizer

Gradients = dict[str, list[tf.Tensor]]  # By optimizer, in the order of its variables.

SEED = tf.TensorSpec([2], tf.int64)
NUMBER = tf.TensorSpec([], tf.float32)
COUNT = tf.TensorSpec([], tf.int32)


class Steps:
    """What the updates of all stages share."""

    def __init__(self, family: Family, config: Config) -> None:
        self.family = family
        self.config = config
        self.optimizers: dict[str, Optimizer] = {}
        self._strategy = tf.distribute.get_strategy()
        self._replicas = self._strategy.num_replicas_in_sync

    def _add_optimizer(
        self, network: str, kind: str = "adam", weight_decay: float = 0.0, with_embedding: bool = False
    ) -> None:
        variables = self.family.trained_by(network, with_embedding)
        clip = self.config.training.grad_clipping
        self.optimizers[network] = Optimizer(network, variables, clip, kind, weight_decay, self.family.rate_factors())

    def _compiled(self, step: Callable, *specs: object) -> Callable:
        def on_every_replica(*arguments: object) -> object:
            if self._replicas == 1:
                return step(*arguments)
            return self._strategy.experimental_local_results(self._strategy.run(step, arguments))[0]

        return self.traced(on_every_replica, [BATCH_SPEC, SEED, *specs])

    def traced(self, function: Callable, signature: list) -> Callable:
        return tf.function(function, input_signature=signature, autograph=False)

    def _local(self, compute: Callable, seed: tf.Tensor, batch: Batch, rows: tuple, *arguments: object) -> Any:
        """Calls `compute(noise, blanks, rows, *arguments)` with this replica's share of the `rows`."""
        replicas = self._replicas
        replica = 0
        if replicas > 1:
            replica = tf.distribute.get_replica_context().replica_id_in_sync_group
            rows = tf.nest.map_structure(lambda x: x[replica::replicas], rows)

        def seeded(seed: tf.Tensor, replica: tf.Tensor, *rest: object) -> object:
            return compute(Noise(seed, replica, replicas), *rest)

        if self.config.training.jit_compile:
            seeded = tf.function(seeded, jit_compile=True, autograph=False)
        return seeded(seed, replica, _blanks(batch), rows, *arguments)

    def _tape(self, *optimizers: str) -> tf.GradientTape:
        """A tape that watches only what these optimizers train."""
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch([weight.value for name in optimizers for weight in self.optimizers[name].variables.values()])
        return tape

    def _gradients(self, tape: tf.GradientTape, loss: tf.Tensor, blanks: tf.Tensor, *optimizers: str) -> Gradients:
        """Dense gradients of the loss for each blank of the global batch."""
        sources = {name: [weight.value for weight in self.optimizers[name].variables.values()] for name in optimizers}
        found = tape.gradient(loss, sources, 1 / blanks)
        return {name: list(map(_dense, found[name], sources[name])) for name in optimizers}

    def _update(
        self, batch: Batch, gradients: Gradients, sums: Sums, rates: dict[str, tf.Tensor], step: tf.Tensor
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


def _dense(gradient: tf.Tensor | tf.IndexedSlices | None, variable: tf.Variable) -> tf.Tensor:
    if gradient is None:
        return tf.zeros(variable.shape)
    if isinstance(gradient, tf.IndexedSlices):
        return tf.math.unsorted_segment_sum(gradient.values, gradient.indices, variable.shape[0])
    return gradient


class LikelihoodSteps(Steps):
    """`lm` and `mle`. `carry` is an example of what each row takes on to its next window, or empty."""

    def __init__(self, family: Family, generator: Generator, config: Config, carry: State) -> None:
        super().__init__(family, config)
        self._generator = generator
        self._add_optimizer("generator", config.training.optimizer, config.training.weight_decay or 0.0)
        self.update = self._compiled(self._step, spec_of(carry), NUMBER, NUMBER, COUNT)

    def _compute(
        self, noise: Noise, blanks: tf.Tensor, rows: tuple[Batch, State], words: softmax.Shortlist | None
    ) -> tuple[Gradients, Sums, State]:
        batch, carry = rows
        dropout = Dropout(noise, self.config.training.gen_keep_prob or 1.0)
        with self._tape("generator") as tape:
            loss, carry = likelihood_loss(self._generator, batch, dropout, carry, words)
        return self._gradients(tape, loss, blanks, "generator"), {"loss": loss}, carry

    def _step(
        self, batch: Batch, seed: tf.Tensor, carry: State, rate: tf.Tensor, step: tf.Tensor, samples: tf.Tensor
    ) -> tuple[Sums, State]:
        words = None
        if self.config.training.sampled_softmax:  # All replicas use the same words.
            uniform = tf.random.stateless_uniform([], seed)
            words = softmax.shortlist(self.family.generator.vocab_size, samples, uniform)
        gradients, sums, next_carry = self._local(self._compute, seed, batch, (batch, carry), words)
        if self._replicas > 1:
            next_carry = tf.nest.map_structure(_from_all_replicas, next_carry, carry)
        return self._update(batch, gradients, sums, {"generator": rate}, step), next_carry


def _from_all_replicas(own_rows: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    interleaved = tf.distribute.get_replica_context().all_gather(own_rows[:, None], 1)
    return tf.reshape(interleaved, tf.shape(like))


class AdversarialSteps(Steps):
    """`dis` and, with `trains_generator`, `gan`.

    Usually `update_discriminator` and `update_generator` take turns, and each draws its own fills. A user's reward is
    computed in Python, so then `draw` returns the fills, and `update_all` trains all three networks on them.
    """

    def __init__(self, objective: Adversarial, config: Config, trains_generator: bool) -> None:
        super().__init__(objective.family, config)
        self.objective = objective
        self._add_optimizer("discriminator", with_embedding=config.gan.dis_trains_embedding)
        self._add_optimizer("critic")
        if trains_generator:
            self._add_optimizer("generator", config.training.optimizer)
        self.update_discriminator = self._compiled(self._discriminator_step, NUMBER, NUMBER)
        self.update_generator = self._compiled(self._generator_step, NUMBER, NUMBER, NUMBER)
        shape = [None, config.gan.num_rollouts, None]
        fake = Rollout(tf.TensorSpec(shape, tf.int32), tf.TensorSpec(shape, tf.bool))
        self.draw = self.traced(self._draw, [BATCH_SPEC, SEED, NUMBER])
        self.update_all = self._compiled(self._joint_step, fake, tf.TensorSpec(shape[:2]), NUMBER, NUMBER, NUMBER)

    def traced(self, function: Callable, signature: list) -> Callable:
        """A deep model's few steps run eagerly. Compiling them takes minutes, and gigabytes of memory."""
        config = self.config
        if not config.model.is_slow_to_optimize or config.training.jit_compile or self._replicas > 1:
            return super().traced(function, signature)

        def as_tensor(value: object, spec: tf.TensorSpec) -> tf.Tensor:
            return tf.convert_to_tensor(value, spec.dtype)

        return lambda *arguments: function(*tf.nest.map_structure(as_tensor, list(arguments), signature))

    def discriminator_gradients(self, noise: Noise, blanks: tf.Tensor, batch: Batch) -> tuple[Gradients, Sums]:
        fake = self.objective.sample(batch, self.objective.encode(batch, noise), noise)
        with self._tape("discriminator", "critic") as tape:
            dis_loss, critic_loss, sums = self.objective.discriminator_losses(batch, fake, noise)
            both = dis_loss + critic_loss  # Neither loss reaches the other's variables.
        return self._gradients(tape, both, blanks, "discriminator", "critic"), sums

    def generator_gradients(
        self, noise: Noise, blanks: tf.Tensor, batch: Batch, average_reward: tf.Tensor
    ) -> tuple[Gradients, Sums]:
        objective = self.objective
        tape = self._tape("generator")
        with tape:
            context = objective.encode(batch, noise)
        fake = objective.sample(batch, context, noise, self.config.gan.num_rollouts)
        feedback = objective.feedback(batch, context, fake, noise)
        with tape:
            loss, _, sums = objective.generator_loss(batch, context, fake, feedback, average_reward)
        return self._gradients(tape, loss, blanks, "generator"), sums

    def _dis_and_critic_rates(self) -> dict[str, tf.Tensor]:
        gan = self.config.gan
        return {"discriminator": tf.constant(gan.dis_learning_rate), "critic": tf.constant(gan.critic_learning_rate)}

    def _discriminator_step(self, batch: Batch, seed: tf.Tensor, rate: tf.Tensor, step: tf.Tensor) -> Sums:
        gradients, sums = self._local(self.discriminator_gradients, seed, batch, batch)
        return self._update(batch, gradients, sums, self._dis_and_critic_rates() | {"discriminator": rate}, step)

    def _generator_step(
        self, batch: Batch, seed: tf.Tensor, rate: tf.Tensor, step: tf.Tensor, average_reward: tf.Tensor
    ) -> Sums:
        gradients, sums = self._local(self.generator_gradients, seed, batch, batch, average_reward)
        return self._update(batch, gradients, sums, {"generator": rate}, step)

    def _draw(self, batch: Batch, seed: tf.Tensor, temperature: tf.Tensor) -> Rollout:
        """For the global batch, on one device. With the same seed, `update_all` has the same dropout."""
        noise = Noise(seed)
        return self.objective.sample(
            batch, self.objective.encode(batch, noise), noise, self.config.gan.num_rollouts, temperature
        )

    def _joint_gradients(
        self, noise: Noise, blanks: tf.Tensor, rows: tuple[Batch, Rollout, tf.Tensor], average_reward: tf.Tensor
    ) -> tuple[Gradients, Sums]:
        objective = self.objective
        batch, fake, outcomes = rows
        tape = self._tape("generator")
        with tape:
            context = objective.encode(batch, noise)
        feedback = objective.feedback(batch, context, fake, noise)._replace(outcomes=outcomes)
        with tape:
            loss, signal, sums = objective.generator_loss(batch, context, fake, feedback, average_reward)
        gradients = self._gradients(tape, loss, blanks, "generator")

        copies = self.config.gan.num_rollouts
        with self._tape("critic") as tape:
            values = objective.values(batch, feedback.dis_output)
            sums["critic_loss"] = tf.reduce_sum(losses.critic_loss(values, signal.returns, fake.chosen)) / copies
        gradients |= self._gradients(tape, sums["critic_loss"], blanks, "critic")

        if self.config.gan.dis_train_iterations:
            first_fill = Rollout(fake.tokens[:, :1], fake.chosen[:, :1])
            with self._tape("discriminator") as tape:
                loss, _, dis_sums = objective.discriminator_losses(batch, first_fill, noise)
            gradients |= self._gradients(tape, loss, blanks, "discriminator")
            sums |= {name: value for name, value in dis_sums.items() if name.startswith("dis_")}
        return gradients, sums

    def _joint_step(
        self,
        batch: Batch,
        seed: tf.Tensor,
        fake: Rollout,
        outcomes: tf.Tensor,
        rate: tf.Tensor,
        step: tf.Tensor,
        average_reward: tf.Tensor,
    ) -> Sums:
        gradients, sums = self._local(self._joint_gradients, seed, batch, (batch, fake, outcomes), average_reward)
        # A weight that two optimizers share must not change while a gradient is still being taken.
        with tf.control_dependencies(tf.nest.flatten(gradients)):
            return self._update(batch, gradients, sums, self._dis_and_critic_rates() | {"generator": rate}, step)
