"""The flags that commands which train have in common: the settings, and the TF1 original's."""

import logging

from maskgan_tf.cli.flags import Flags
from maskgan_tf.compat import flags as old_flags
from maskgan_tf.config import Config

log = logging.getLogger(__name__)


def define_old(flags: Flags) -> None:
    for name, (kind, _) in old_flags.FLAGS.items():
        flags.add(name, kind)


def translated(flags: Flags, sampling: bool = False) -> old_flags.Translation:
    """The given settings, with those of the original's flags translated."""
    translation = old_flags.translate(flags.given(old_flags.FLAGS), flags.given(Config.fields()), sampling)
    for warning in translation.warnings:
        log.warning("%s", warning)
    return translation
