"""Adam and SGD on TensorFlow's fused kernels, with clipping that is right across replicas.

Keras's optimizers take several passes over each weight, clip each replica's gradient before the sum,
and mishandle an embedding's repeated rows.
"""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf


class Optimizer:
    BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8
    DECAY_EVERY = 8  # Weight decay is a pass over all weights, so several steps' worth is applied at once.

    def __init__(
        self, name: str, variables: Sequence[Any], clip: float, kind: str = "adam", weight_decay: float = 0.0
    ) -> None:
        self.variables = list(variables)
        self._name, self._clip, self._weight_decay = name, clip, weight_decay
        self._moments = {
            v.name: [tf.Variable(tf.zeros(v.shape)) for _ in range(2)] for v in self.variables if kind == "adam"
        }

    def state(self) -> dict[str, tf.Variable]:
        return {
            f"optimizer.{self._name}.{name}.{n}": moment
            for name, moments in self._moments.items()
            for n, moment in enumerate(moments, 1)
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

        def update() -> None:
            clipped = tf.cond(
                norm > self._clip, lambda: [g * (self._clip / norm) for g in gradients], lambda: list(gradients)
            )
            if self._weight_decay:
                tf.cond(step % self.DECAY_EVERY == 0, lambda: self._decay(rate), lambda: None)
            for variable, gradient in zip(self.variables, clipped, strict=True):
                self._update(variable, gradient, rate, step)

        tf.cond(tf.math.is_finite(norm), update, lambda: None)
        return norm

    def _decay(self, rate: tf.Tensor) -> None:
        factor = tf.exp(-rate * self._weight_decay * self.DECAY_EVERY)
        for variable in self.variables:
            if len(variable.shape) > 1:
                tf.raw_ops.AssignVariableOp(
                    resource=variable.value.handle, value=tf.convert_to_tensor(variable) * factor
                )

    def _update(self, variable: Any, gradient: tf.Tensor, rate: tf.Tensor, step: tf.Tensor) -> None:
        handle = variable.value.handle  # Each replica updates its own copy, with the same gradient.
        if not self._moments:
            tf.raw_ops.ResourceApplyGradientDescent(var=handle, alpha=rate, delta=gradient)
            return
        first, second = self._moments[variable.name]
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
