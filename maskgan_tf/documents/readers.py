"""Which reader a format has."""

from collections.abc import Callable

import regex

from maskgan_tf.documents import markdown, marks, plain, tei, web_pages
from maskgan_tf.documents.alto import Alto
from maskgan_tf.documents.page import Page
from maskgan_tf.documents.passage import Passage
from maskgan_tf.documents.trees import Tree, parse_xml
from maskgan_tf.errors import UserError

MAX_CHARACTERS = 50_000_000

_XML_READERS: dict[str, Callable[[Tree], list[Passage]]] = {
    "tei": tei.read,
    "tei.2": tei.read,
    "teicorpus": tei.read,
    "alto": lambda tree: Alto(tree).read(),
    "pcgts": lambda tree: Page(tree).read(),
    "html": lambda tree: web_pages.read(tree.source),
}
_ROOT = regex.compile(r"(?s)(?:<!--.*?-->|<[?!][^<>]*+>?|[^<]++)*+<(?:[\w.-]+:)?([\w.-]+)")


def read_xml(source: str) -> list[Passage]:
    tree = parse_xml(source)
    (root,) = tree.top.elements()
    if root.tag not in _XML_READERS:
        raise UserError(f"line 1: this XML is not TEI, ALTO or PAGE, as its root is <{root.tag[:40]}>.")
    return _XML_READERS[root.tag](tree)


def is_known_xml(start: str) -> bool:
    """Whether a file that starts so has the root of a format that can be read.

    >>> is_known_xml('<?xml version="1.0"?><!-- <a> --><alto>'), is_known_xml("<mets:mets>")
    (True, False)
    """
    root = _ROOT.match(start)
    return bool(root) and root[1].lower() in _XML_READERS


READERS: dict[str, Callable[[str], list[Passage]]] = {
    "markdown": markdown.read,
    "html": web_pages.read,
    "srt": plain.read_subtitles,
    "vtt": plain.read_subtitles,
    "xml": read_xml,
}
SUFFIXES = {
    **dict.fromkeys((".md", ".markdown"), "markdown"),
    **dict.fromkeys((".html", ".htm", ".xhtml", ".hocr"), "html"),
    **dict.fromkeys((".xml", ".tei", ".alto"), "xml"),
    ".srt": "srt",
    ".vtt": "vtt",
}
NOTATIONS: dict[str, Callable[[str], Passage]] = {
    "leiden": marks.read_leiden,
    "eebo": marks.read_eebo,
    "tei": tei.read_fragment,
}


def read(source: str, kind: str, name: str) -> list[Passage]:
    """The passages of a source that has no byte-order mark. `name` is its file's, for a refusal.

    >>> [passage.text for passage in read("1\\n00:00:01,000 --> 00:00:02,000\\n<i>Hello.</i>\\n", "srt", "a.srt")]
    ['Hello.']
    """
    try:
        return READERS[kind](source)
    except UserError as error:
        raise UserError(f"{name}, {error}") from None
