"""English that every Python has: the language reference and the standard library's docstrings."""

import hashlib
import re
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from pydoc_data.topics import topics

from maskgan_tf.data.settings import DataConfig
from maskgan_tf.data.sources import own_files
from maskgan_tf.data.sources.source import Source
from maskgan_tf.data.tables import Record

_PACKAGES = ("asyncio", "collections", "email", "http", "importlib", "json", "logging", "unittest", "urllib")
_SENTENCE = re.compile(r"[A-Z][a-z]*(?:,? [A-Za-z][a-z'-]*){3,30}\.")


def source(config: DataConfig) -> Source:
    if config.data_path:
        return own_files.source(config)  # The demo's recipe on the user's file.
    texts = sentences()
    identity = hashlib.sha256("\n".join(texts).encode()).hexdigest()
    return Source(name="demo", kind="demo", splits={"train": lambda: map(Record, texts)}, identity=identity)


def sentences() -> list[str]:
    """The distinct sentences of plain prose, which leaves out code samples and tables."""
    found: dict[str, None] = {}
    for text in (*topics.values(), *_docstrings()):
        for paragraph in re.split(r"\n\s*\n", re.sub(r'["*`]|\(\)', "", text).replace("’", "'")):
            prose = re.sub(r" \([^()]*\)", "", " ".join(paragraph.split()))
            found.update(dict.fromkeys(filter(_SENTENCE.fullmatch, re.split(r"(?<=\.) ", prose))))
    return list(found)


def _docstrings() -> Iterator[str]:
    """Reads the files, since importing a module can have side effects."""
    library = Path(sysconfig.get_path("stdlib"))
    for pattern in ("*.py", *(f"{package}/*.py" for package in _PACKAGES)):
        for file in sorted(library.glob(pattern)):
            for match in re.finditer(rb'(?s)""".*?"""', file.read_bytes()):
                yield match[0][3:-3].decode("utf-8", "ignore")
