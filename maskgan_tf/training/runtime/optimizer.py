"""Adam and SGD on TensorFlow's fused kernels, with clipping that is right across replicas.

Keras's optimizers take several passes over each weight, clip each replica's gradient before the sum,
and mishandle an embedding's repeated rows.
"""

from collections.abc import Mapping, Sequence

import tensorflow as tf

from maskgan_tf.models.layers import Variables


class Optimizer:
    BETA1 = 0.9
    BETA2 = 0.999
    EPSILON = 1e-8
    DECAY_EVERY = 8  # Weight decay is a pass over all weights, so several steps' worth is applied at once.

    def __init__(
        self,
        name: str,
        variables: Variables,
        clip: float,
        kind: str = "adam",
        weight_decay: float = 0.0,
        rate_factors: Mapping[str, float] | None = None,
    ) -> None:
        """A variable named in `rate_factors` learns at that multiple of the rate."""
        self.variables = variables
        self._name = name
        self._clip = clip
        self._weight_decay = weight_decay
        self._rate_factors = rate_factors or {}
        self._moments: dict[str, list[tf.Variable]] = {}
        if kind == "adam":
            for key, variable in variables.items():
                self._moments[key] = [tf.Variable(tf.zeros(variable.shape)) for _ in range(2)]

    def state(self) -> dict[str, tf.Variable]:
        return {
            f"optimizer.{self._name}.{name}.{order}": moment
            for name, moments in self._moments.items()
            for order, moment in enumerate(moments, 1)
        }

    def apply(self, gradients: Sequence[tf.Tensor], rate: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
        """Takes one step, unless a gradient is not finite.

        Args:
            gradients: dense, of this replica's share of the loss.
            step: float, counting from 1.

        Returns:
            The global norm before clipping.
        """
        context = tf.distribute.get_replica_context()
        if context.num_replicas_in_sync > 1:
            gradients = context.all_reduce("SUM", gradients)
        norm = tf.linalg.global_norm(gradients)

        def scaled_down() -> list[tf.Tensor]:
            return [gradient * (self._clip / norm) for gradient in gradients]

        def update() -> None:
            clipped = tf.cond(norm > self._clip, scaled_down, lambda: list(gradients))
            if self._weight_decay:
                tf.cond(step % self.DECAY_EVERY == 0, lambda: self._decay(rate), lambda: None)
            for name, gradient in zip(self.variables, clipped, strict=True):
                self._update(name, gradient, rate, step)

        tf.cond(tf.math.is_finite(norm), update, lambda: None)
        return norm

    def _decay(self, rate: tf.Tensor) -> None:
        factor = tf.exp(-rate * self._weight_decay * self.DECAY_EVERY)
        for variable in self.variables.values():
            if len(variable.shape) > 1:
                decayed = tf.convert_to_tensor(variable) * factor
                tf.raw_ops.AssignVariableOp(resource=variable.value.handle, value=decayed)

    def _update(self, name: str, gradient: tf.Tensor, rate: tf.Tensor, step: tf.Tensor) -> None:
        handle = self.variables[name].value.handle  # Each replica updates its own copy, with the same gradient.
        if name in self._rate_factors:
            rate = rate * self._rate_factors[name]
        if not self._moments:
            tf.raw_ops.ResourceApplyGradientDescent(var=handle, alpha=rate, delta=gradient)
            return
        first, second = self._moments[name]
        tf.raw_ops.ResourceApplyAdam(
            var=handle,
            m=first.handle,
            v=second.handle,
            beta1_power=self.BETA1**step,
            beta2_power=self.BETA2**step,
            lr=rate,
            beta1=self.BETA1,
            beta2=self.BETA2,
            epsilon=self.EPSILON,
            grad=gradient,
        )
