"""Runs `maskgan train` in processes that are forked from one which has imported TensorFlow, and nothing more."""

import multiprocessing
import multiprocessing.forkserver
import os
import sys
import tempfile
from pathlib import Path
from unittest import mock

from tests import helpers

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.fork_parent"])


class Training:
    """A command that has started. It has the part of `subprocess.Popen` that the tests need."""

    def __init__(self, *flags, env=None):
        with mock.patch.dict(os.environ, helpers.importing_the_checkout()):
            multiprocessing.forkserver.ensure_running()
        self._folder = tempfile.TemporaryDirectory()
        self._outputs = [Path(self._folder.name, name) for name in ("stdout", "stderr")]
        self._process = _CONTEXT.Process(target=_train, args=(flags, os.environ | (env or {}), self._outputs))
        self._process.start()

    @property
    def returncode(self):
        return self._process.exitcode

    def send_signal(self, number):
        os.kill(self._process.pid, number)

    def kill(self):
        self._process.kill()

    def communicate(self, timeout=300):
        self._process.join(timeout)
        assert self.returncode is not None, "The command is still running."
        with self._folder:
            return [path.read_text("utf-8") for path in self._outputs]


def _train(flags, environment, outputs):
    from maskgan_tf.cli.main import main

    os.environ.update(environment)
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    sys.argv = ["maskgan", "train", *flags]
    sys.exit(main())
