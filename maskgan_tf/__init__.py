"""MaskGAN for TensorFlow 2: train a fill-in-the-blank model, then fill, sample and export.

The names in `__all__` are the public interface. They load on first use, so that importing the
package does not import TensorFlow.
"""

import importlib
from typing import TYPE_CHECKING, Any

from maskgan_tf.config import Config
from maskgan_tf.errors import UserError

if TYPE_CHECKING:
    from maskgan_tf.inference.infiller import Fill, Infiller
    from maskgan_tf.training.stages import train

__version__ = "0.1.0"
__all__ = ["Config", "Fill", "Infiller", "UserError", "train"]

_LAZY = {"Fill": "inference.infiller", "Infiller": "inference.infiller", "train": "training.stages"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)
