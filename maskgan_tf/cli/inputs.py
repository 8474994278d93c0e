"""The texts that a command is given, with their places, in batches that never wait for a slow source."""

import logging
import queue
import sys
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

from maskgan_tf import files
from maskgan_tf.cli.flags import Flags
from maskgan_tf.data import tables
from maskgan_tf.data.text_files import name_of, read_lines
from maskgan_tf.errors import UserError

log = logging.getLogger(__name__)

Item = TypeVar("Item")

_STANDARD_INPUT = 0


class Text(NamedTuple):
    text: str
    place: str  # such as "lines.txt, line 3"; "" for a lone argument


def path_of(flags: Flags) -> Path | None:
    """The file that `--input` names, or None for standard input."""
    return None if flags["input"] in (None, "-") else Path(flags["input"]).expanduser()


def source_of(flags: Flags) -> Path | int | None:
    """What the texts are read from: a path, the descriptor of standard input, or None for arguments."""
    return None if flags.texts else path_of(flags) or _STANDARD_INPUT


def kind_of(flags: Flags) -> str:
    return "text" if flags.texts else tables.format_of(path_of(flags), flags["text_field"], flags["format"])


def check(flags: Flags) -> None:
    if flags.texts and flags["input"]:
        raise UserError("Give texts as arguments or in --input, not both.")
    files.check_outputs([files.PRINTED], [source_of(flags)])


def table(flags: Flags, known_labels: tables.KnownLabels | None = None) -> tables.Table:
    """Opens the input, and logs any doubts about how it is being read."""
    if flags.texts:
        return tables.table_of(flags.texts)
    path = path_of(flags)
    reading = flags.given(["encoding", "text_field", "label_field", "format", "sheet"])
    opened = tables.open_table(path, **reading, known_labels=known_labels)
    for warning in opened.warnings if opened.contents.form != "text" else ():  # Those of text are about training.
        log.warning("%s: %s", name_of(path), warning)
    return opened


def batches(flags: Flags, size: int) -> Iterator[list[Text]]:
    """Up to `size` texts at a time. From a pipe, that is as many as have arrived."""
    path = path_of(flags)
    is_at_hand = bool(flags.texts or (path and path.is_file()))
    return _batched(_texts(flags), size, waits_until_full=is_at_hand)


def _texts(flags: Flags) -> Iterator[Text]:
    path = path_of(flags)
    if flags.texts:
        for number, text in enumerate(flags.texts, 1):
            yield Text(text, f"text {number}" if len(flags.texts) > 1 else "")
    elif kind_of(flags) != "text" or flags.given(["sheet"]):
        opened = table(flags)
        for row in opened.rows:
            if row.is_record:
                yield Text(row.text, f"{name_of(path)}, {opened.contents.unit} {row.line}")
    else:
        for number, line in enumerate(read_lines(path, flags["encoding"]), 1):
            yield Text(line, f"{name_of(path)}, line {number}")


def _batched(items: Iterable[Item], size: int, waits_until_full: bool) -> Iterator[list[Item]]:
    """A thread reads ahead, so that what comes in during one batch makes the next. A bad line costs none before it."""
    arrived: queue.Queue[Item | Exception] = queue.Queue(2 * size)

    def read(_stream: object) -> None:
        try:
            for item in items:
                arrived.put(item)
            arrived.put(StopIteration())
        except Exception as error:
            arrived.put(error)

    # The thread holds on to standard input. Python would otherwise close it at exit, and abort if a read is waiting.
    threading.Thread(target=read, args=[sys.stdin], daemon=True).start()
    batch: list[Item] = []
    while not isinstance(item := arrived.get(), Exception):
        batch.append(item)
        if len(batch) == size or (arrived.empty() and not waits_until_full):
            yield batch
            batch = []
    yield batch
    if not isinstance(item, StopIteration):
        raise item
