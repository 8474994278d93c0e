"""MaskGAN for TensorFlow 2: train a fill-in-the-blank model, then fill, sample and export.

The names in `__all__` are the public interface. They load on first use, so that importing the
package does not import TensorFlow.
"""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from maskgan_tf.config import Config
from maskgan_tf.errors import UserError
from maskgan_tf.progress import import_tensorflow
from maskgan_tf.settings import typed

if TYPE_CHECKING:
    from maskgan_tf.inference.results import Fill
    from maskgan_tf.library import Infiller, train

__version__ = "0.4.0"
__all__ = ["Config", "Fill", "Infiller", "UserError", "evaluate", "train"]

_LAZY = {"Fill": "inference.results", "Infiller": "library", "train": "library"}


def evaluate(model: str | Path, stage: str | None = None, guidance: float = 0.0, **options: Any) -> dict[str, Any]:
    """Measures a model, and returns what `bin/evaluate --json` prints.

    Args:
        model: a run folder, a model file, or hf://NAME.
        stage, guidance: as for `Infiller.load`.
        options: the other flags of `bin/evaluate`, by name.

    >>> evaluate("runs/mine", data_path="held_out.txt")  # doctest: +SKIP
    """
    model = typed("model", model, str)
    guidance = typed("guidance", guidance, float)
    import_tensorflow()
    from maskgan_tf.evaluation.evaluation import Evaluation
    from maskgan_tf.evaluation.options import Options
    from maskgan_tf.training.reverse_lm import reverse_perplexity

    chosen = Options(**options)
    evaluation = Evaluation(model, stage, guidance, chosen)
    results = evaluation.results()
    if chosen.reverse:  # This measure trains a model, and training comes above evaluation.
        drawn, real = evaluation.texts_for_reverse_score(chosen.reverse)
        score = reverse_perplexity(evaluation.model, drawn, real, chosen.seed)
        results["samples"] |= {"reverse_perplexity": score, "reverse_samples": len(drawn)}
    if chosen.report:
        evaluation.write_report(Path(chosen.report), results)
    return results


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import_tensorflow()
    return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)
