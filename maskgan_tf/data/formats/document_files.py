"""Markdown, HTML, subtitles and XML: a record for each passage. `documents/` has the readers."""

import bisect
import re

from maskgan_tf.data.formats import Contents, Entry, TableFile
from maskgan_tf.data.text_files import BOM, is_compressed, opened, written_lines
from maskgan_tf.documents import readers, sites
from maskgan_tf.documents.passage import Passage
from maskgan_tf.errors import UserError

_HEAD_BYTES = 1 << 16
_DECLARED_ENCODING = re.compile(rb"""(?i)(?:<\?xml[^<>]*encoding|<meta[^<>]*charset)\s*=\s*["']?(?!utf-?16)([\w.-]+)""")


def read(file: TableFile) -> Contents:
    """To learn from, a record has only the prose. Otherwise it has all its text, with a blank for each gap."""
    source = source_of(file).removeprefix(BOM)
    starts = line_starts(source)
    entries = (
        Entry(bisect.bisect_right(starts, passage.starts[0]), passage.prose() if file.is_corpus else _whole(passage))
        for passage in readers.read(source, file.kind, file.name)
    )
    return Contents(entries, "text")


def source_of(file: TableFile) -> str:
    """All of the file, with any byte-order mark."""
    limit = readers.MAX_CHARACTERS
    too_large = UserError(f"{file.name} is over the limit of {limit:,} characters for a document. Split it.")
    if file.path and file.path.is_file() and not is_compressed(file.path) and file.path.stat().st_size > 4 * limit:
        raise too_large
    lines = []
    size = 0
    for line in written_lines(file.path, encoding_of(file), limit=limit):
        lines.append(line)
        size += len(line)
        if size > limit:
            raise too_large
    return "".join(lines)


def encoding_of(file: TableFile) -> str:
    """XML and HTML say what theirs is, and that counts unless the user has named another."""
    is_markup = file.kind in ("xml", "html") and file.encoding == "utf-8"
    declared = _DECLARED_ENCODING.search(_head(file)[:1024]) if is_markup else None
    return declared[1].decode() if declared else file.encoding


def is_known(file: TableFile) -> bool:
    """False for XML of another kind, such as the METS file beside a book's pages."""
    return file.kind != "xml" or readers.is_known_xml(_head(file).replace(b"\0", b"").decode("latin-1"))


def line_starts(source: str) -> list[int]:
    return [0, *(match.end() for match in re.finditer("\n", source))]


def _whole(passage: Passage) -> str:
    return " ".join(sites.with_blanks(passage).split("\n"))


def _head(file: TableFile) -> bytes:
    """A pipe cannot be read twice, so it has none."""
    if not (file.path and file.path.is_file()):
        return b""
    with opened(file.path) as raw:
        return raw.read(_HEAD_BYTES)
