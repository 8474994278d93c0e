"""The settings of a run, gathered from the parts that declare them."""

from maskgan_tf.config.config import Config
from maskgan_tf.config.gan import GanConfig
from maskgan_tf.config.training import MASK_STRATEGIES, MAX_SEQUENCE_LENGTH, STAGES, TrainingConfig

__all__ = ["MASK_STRATEGIES", "MAX_SEQUENCE_LENGTH", "STAGES", "Config", "GanConfig", "TrainingConfig"]
