"""What was fitted beforehand, on several languages: the usual edits, and the network that gives a change its odds.

`tools/fit_corrector.py` writes `weights.json`, which says what it was fitted on.
"""

import functools
import json
from importlib import resources
from typing import NamedTuple

import numpy as np

from maskgan_tf.inference.correction.edits import EditModel
from maskgan_tf.inference.correction.features import ChangeFeatures


class OddsNetwork(NamedTuple):
    """A logistic regression on F features and on H hidden units."""

    lowest: np.ndarray  # [F]. A feature is clipped to the range that was fitted on, and scaled to between -1 and 1.
    highest: np.ndarray  # [F]
    hidden: np.ndarray  # [F + 1, H], with the biases last
    output: np.ndarray  # [F + 1 + H]

    def inputs(self, features: np.ndarray) -> np.ndarray:
        """[N, F] to [N, F + 1]."""
        scaled = 2 * (features - self.lowest) / (self.highest - self.lowest) - 1
        return np.column_stack([np.clip(scaled, -1, 1), np.ones(len(features))])

    def log_odds(self, features: np.ndarray) -> np.ndarray:
        """[N, F] to [N]."""
        inputs = self.inputs(features)
        return np.column_stack([inputs, np.tanh(inputs @ self.hidden)]) @ self.output


class Weights(NamedTuple):
    edits: EditModel
    network: OddsNetwork


@functools.cache
def fitted() -> Weights:
    stored = json.loads(resources.files(__package__).joinpath("weights.json").read_text("utf-8"))
    assert stored["features"] == list(ChangeFeatures._fields), "Run tools/fit_corrector.py."
    network = OddsNetwork(*(np.array(stored["network"][name]) for name in OddsNetwork._fields))
    return Weights(EditModel.of_counts(stored["seen"], stored["edits"]), network)
