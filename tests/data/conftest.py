import logging

import pytest


@pytest.fixture
def logged(caplog):
    """The messages that preparing a corpus logs, as a list that grows."""
    messages = []
    handler = logging.Handler()
    handler.emit = lambda record: messages.append(record.getMessage())
    logger = logging.getLogger("maskgan_tf.data")
    caplog.set_level(logging.INFO, logger.name)
    logger.addHandler(handler)
    yield messages
    logger.removeHandler(handler)
