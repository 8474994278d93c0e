"""The settings that reproduce defects of the original, as its checkpoints need."""

from dataclasses import dataclass

from maskgan_tf.models.lstm.settings import LstmSettings
from maskgan_tf.settings import setting


@dataclass(frozen=True, kw_only=True)
class OriginalSettings(LstmSettings):
    """Defects of the TF1 original, which imported models keep."""

    encoder_reads: str = setting(
        "targets",
        "What the paper's encoder reads: the window (targets), or the window one token earlier (inputs).",
        choices=("targets", "inputs"),
        shapes="generator",
    )
    label_every_step: bool = setting(
        True, "Add the label to each input of the decoder, and not only the first.", shapes="generator"
    )
    critic_context: bool = setting(True, "Let the critic see the masked text and the mask.", shapes="discriminator")
