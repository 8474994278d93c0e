"""Makes the `Infiller` of a command that ends when its input does."""

from typing import TYPE_CHECKING

from maskgan_tf.cli import console
from maskgan_tf.store.model import Model

if TYPE_CHECKING:
    from maskgan_tf.inference.infiller import Infiller

_LEAST_EAGER_CALLS = 3  # A command may well end after one call, which would not repay tracing a graph.


def infiller_of(model: Model, guidance: float = 0.0) -> "Infiller":
    console.load_tensorflow()
    from maskgan_tf.inference.infiller import Infiller
    from maskgan_tf.inference.runtime import usual_eager_calls

    return Infiller(model, guidance, max(usual_eager_calls(model), _LEAST_EAGER_CALLS))
