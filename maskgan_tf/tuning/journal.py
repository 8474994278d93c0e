"""Optuna's journal file, made to outlast a crash in the middle of a line."""

import json
import os
from pathlib import Path
from typing import Any

import filelock
from optuna.storages.journal import JournalFileBackend

from maskgan_tf import files

_OPENING = b'{"op_code"'  # Of every entry.


def is_journal(path: Path) -> bool:
    with path.open("rb") as file:
        return _OPENING.startswith(file.read(len(_OPENING)))


class Journal(JournalFileBackend):
    """Optuna skips a torn last line, but would append the next entry to it, which breaks the file for good."""

    def __init__(self, path: Path, lock: filelock.BaseFileLock) -> None:
        reentrant: Any = lock
        super().__init__(str(path), reentrant)
        self._path = path
        self._file_lock = lock
        with lock:
            self._mend()

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        with self._file_lock:
            if self._is_torn():
                self._mend()
            super().append_logs(logs)

    def _is_torn(self) -> bool:
        with self._path.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(size - 1, 0))
            return file.read(1) not in (b"", b"\n")

    def _mend(self) -> None:
        """Keeps every whole entry, also one that was appended to a torn line."""
        content = self._path.read_bytes()
        lines = (line[max(line.rfind(_OPENING), 0) :] for line in content.splitlines(keepends=True))
        mended = b"".join(line for line in lines if _is_whole(line))
        if mended != content:
            with files.replacing(self._path) as file:
                file.write(mended)


def _is_whole(line: bytes) -> bool:
    try:
        json.loads(line)
    except ValueError:
        return False
    return line.startswith(_OPENING) and line.endswith(b"\n")
