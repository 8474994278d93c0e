"""What all the stages of one training command share."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

from maskgan_tf.config import Config
from maskgan_tf.data.corpus import Corpus
from maskgan_tf.store.run import Run
from maskgan_tf.training.control.budget import Budget
from maskgan_tf.training.runtime.cluster import Cluster
from maskgan_tf.training.runtime.progress import ProgressBar

# Takes the stage's name, the share of it that is done, and the figures of a check.
Listener = Callable[[str, float, dict[str, float]], None]


@dataclass(frozen=True)
class Job:
    """`stop` is set when a signal asks training to save and end."""

    config: Config
    corpus: Corpus
    run: Run
    cluster: Cluster
    budget: Budget
    bar: ProgressBar
    stop: threading.Event
    listener: Listener | None = None
