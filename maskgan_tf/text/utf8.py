"""Between Python's strings and the bytes that a graph reads. Loads no TensorFlow."""

import re

from maskgan_tf.errors import UserError

NOT_UNICODE = "The text holds half of a character (a lone surrogate)."
# Those from \udc80 to \udcff are let through: they stand for bytes of the command line that were not UTF-8.
_LONE_SURROGATE = re.compile("[\ud800-\udc7f\udd00-\udfff]")


def is_unicode(text: str) -> bool:
    """Whether `to_bytes` can take it."""
    return _LONE_SURROGATE.search(text) is None


def to_bytes(text: str) -> bytes:
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        raise UserError(NOT_UNICODE) from None


def to_text(value: bytes) -> str:
    return value.decode("utf-8", "surrogateescape")
