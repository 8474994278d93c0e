import logging

import pytest


@pytest.fixture
def said(caplog, monkeypatch):
    """What the package logs, the verbose lines included."""
    monkeypatch.setattr(logging.getLogger("maskgan_tf"), "propagate", True)
    caplog.set_level(logging.DEBUG, "maskgan_tf")
    return caplog
