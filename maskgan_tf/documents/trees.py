"""XML and HTML as trees whose nodes know their places in the source. No outside entity is fetched or expanded."""

import html
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from html.parser import HTMLParser
from typing import NamedTuple
from xml.parsers import expat

import regex

from maskgan_tf.documents.passage import Edit
from maskgan_tf.errors import UserError
from maskgan_tf.text import markers

MAX_DEPTH = 200

_VOID = {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "track", "wbr"}
# HTML lets these end where the next one starts, unless that lies in one of the `_CONTAINERS`.
_ENDED_BY_NEXT = {"p", "li", "dt", "dd", "tr", "td", "th", "option"}
_CONTAINERS = {"ul", "ol", "dl", "table", "select", "div"}
_ATTRIBUTE = regex.compile(r"""\s+([^\s=/>]+)\s*=\s*(?|"([^"]*)"|'([^']*)'|([^\s>]+))""")
_TAG_LIKE_MARKER = regex.compile(rf"(?=<)(?:{markers.DEFAULT_MARKER})")


class TextNode(NamedTuple):
    start: int
    end: int
    is_raw: bool = False  # It is in a CDATA section, where nothing is escaped.


@dataclass(eq=False)
class Element:
    """Names are in lower case, and a `tag` has no prefix. The content lies from `inner_start` to `inner_end`."""

    tag: str
    attributes: dict[str, str]
    start: int
    inner_start: int = 0
    inner_end: int = 0
    end: int = 0
    children: "list[Element | TextNode]" = field(default_factory=list)

    def get(self, name: str) -> str:
        return self.attributes.get(name) or ""

    def elements(self, *tags: str) -> "list[Element]":
        """Its children, or those with one of the tags."""
        return [each for each in self.children if isinstance(each, Element) and (not tags or each.tag in tags)]

    def find(self, is_wanted: "Callable[[Element], object]") -> "Iterator[Element]":
        """The wanted ones among its descendants, but for those inside a wanted one."""
        for child in self.elements():
            yield from [child] if is_wanted(child) else child.find(is_wanted)

    def texts(self) -> Iterator[TextNode]:
        for child in self.children:
            yield from child.texts() if isinstance(child, Element) else [child]


class Tree:
    """
    Attributes:
        top: an element that stands for the whole source.
        entities: the plain texts that an XML file declares; None for HTML.
        ids: every `id` in the file.
    """

    def __init__(self, source: str, entities: dict[str, str] | None) -> None:
        self.source = source
        self.entities = entities
        self.top = Element("", {}, 0)
        self.ids: set[str] = set()
        self.has_raw_text = False
        self._open = [self.top]
        # A parser says only where each thing starts. The next thing's start completes it.
        self._complete: Callable[[int], object] = int

    def text_of(self, element: Element) -> str:
        parts = (self.source[each.start : each.end] for each in element.texts())
        return html.unescape("".join(parts))

    def attribute_span(self, element: Element, name: str, group: int = 2) -> tuple[int, int] | None:
        """Where its value lies, or for `group` 0 the whole attribute with the space before it."""
        found = _ATTRIBUTE.finditer(self.source, element.start, element.inner_start)
        return next((match.span(group) for match in found if match[1].lower() == name), None)

    def with_attribute(self, element: Element, name: str, value: str | None) -> list[Edit]:
        """The edit that gives an attribute this value, or removes it for None. It adds no attribute."""
        span = self.attribute_span(element, name, 0 if value is None else 2)
        return [Edit(*span, html.escape(value or ""))] if span and value != element.get(name) else []

    def opened(self, at: int, name: str, attributes: dict[str, str], is_empty: bool = False) -> None:
        self.reached(at)
        if len(self._open) > MAX_DEPTH:
            raise too_deep(line_at(self.source, at))
        element = Element(
            name.rpartition(":")[2].lower(), {key.lower(): value for key, value in attributes.items()}, at
        )
        self.ids.add(element.get("id"))
        self._open[-1].children.append(element)
        if not is_empty:
            self._open.append(element)

        def complete(end: int) -> None:
            element.inner_start = element.inner_end = element.end = end

        self._complete = complete

    def closed(self, at: int, name: str, unless_within: frozenset[str] | set[str] = frozenset()) -> None:
        """Closes the innermost such element, if there is one, and those inside it."""
        self.reached(at)
        tag = name.rpartition(":")[2].lower()
        outwards = itertools.takewhile(lambda each: each.tag not in unless_within, reversed(self._open[1:]))
        if element := next((each for each in outwards if each.tag == tag), None):
            self._close_from(self._open.index(element), at)
            self._complete = lambda end: setattr(element, "end", end)

    def text(self, at: int, is_raw: bool = False) -> None:
        self.reached(at)
        self.has_raw_text |= is_raw
        children = self._open[-1].children
        last = children[-1] if children else None
        start = children.pop().start if isinstance(last, TextNode) and last.end == at else at
        self._complete = lambda end: children.append(TextNode(start, end, is_raw))

    def reached(self, at: int) -> None:
        self._complete(at)
        self._complete = int

    def finish(self) -> "Tree":
        self.reached(len(self.source))
        self._close_from(0, len(self.source))
        return self

    def _close_from(self, depth: int, at: int) -> None:
        for element in self._open[depth:]:
            element.inner_end = element.end = at
        del self._open[depth:]


def parse_xml(source: str) -> Tree:
    """
    >>> tree = parse_xml('<a><b n="1"/>x &amp; y</a>')
    >>> (root,) = tree.top.elements()
    >>> root.elements("b")[0].get("n"), tree.text_of(root)
    ('1', 'x & y')
    """
    entities: dict[str, str] = {}
    tree = Tree(source, entities)
    start = len(source) - len(source.lstrip())  # People's files often have an empty line before the declaration.
    data = source[start:].encode()
    parser = expat.ParserCreate("utf-8")
    done = [0, start]  # The parser's last place, in bytes and in characters.
    in_cdata = False

    def here() -> int:
        done[1] += len(data[done[0] : parser.CurrentByteIndex].decode())
        done[0] = parser.CurrentByteIndex
        return done[1]

    def other(text: str) -> None:
        """Comments, declarations, and references to entities, which having this handler keeps unexpanded."""
        nonlocal in_cdata
        in_cdata = text == "<![CDATA["
        (tree.text if text.startswith("&") else tree.reached)(here())

    def declared(name: str, is_parameter: bool, value: str | None, *_: object) -> None:
        if value and not is_parameter and not regex.search("[<&]", value):
            entities[name] = value[:100]

    parser.StartElementHandler = lambda name, attributes: tree.opened(here(), name, attributes)
    parser.EndElementHandler = lambda name: tree.closed(here(), name)
    parser.CharacterDataHandler = lambda _: tree.text(here(), in_cdata)
    parser.EntityDeclHandler = declared
    parser.DefaultHandler = other
    try:
        parser.Parse(data, True)
    except expat.ExpatError as error:
        line = error.lineno + source.count("\n", 0, start)
        raise UserError(f"line {line}: this is not well-formed XML ({expat.ErrorString(error.code)}).") from None
    return tree.finish()


def parse_html(source: str) -> Tree:
    """As a browser is, this is content with tags that are not closed.

    >>> [each.tag for each in parse_html("<p>One<p>Two<br>").top.elements()]
    ['p', 'p']
    """
    parser = _HtmlParser(source)
    parser.feed(without_markers(source))
    # What is left is text, or a tag that never ends. The parser's `close` takes quadratic time on the latter.
    rest = len(source) - len(parser.rawdata)
    if regex.match("<[!/?A-Za-z]", parser.rawdata):
        raise UserError(f"line {line_at(source, rest)}: a tag or a comment starts here, and never ends.")
    parser.tree.text(rest)
    return parser.tree.finish()


class _HtmlParser(HTMLParser):
    def __init__(self, source: str) -> None:
        super().__init__()
        self.tree = Tree(source, None)
        self._line_starts = [0, *(match.end() for match in regex.finditer("\n", source))]

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]], is_empty: bool = False) -> None:
        if tag in _ENDED_BY_NEXT:
            self.tree.closed(self._here(), tag, _CONTAINERS)
        self.tree.opened(self._here(), tag, {name: value or "" for name, value in attrs}, is_empty or tag in _VOID)

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.handle_starttag(tag, attrs, is_empty=True)

    def handle_endtag(self, tag: str) -> None:
        self.tree.closed(self._here(), tag)

    def handle_data(self, data: str) -> None:
        self.tree.text(self._here())

    def handle_comment(self, data: str) -> None:
        self.tree.reached(self._here())

    def handle_decl(self, decl: str) -> None:
        self.tree.reached(self._here())

    handle_pi = unknown_decl = handle_comment

    def _here(self) -> int:
        line, column = self.getpos()
        return self._line_starts[line - 1] + column


def without_markers(source: str) -> str:
    """With letters in place of each blank such as `<m>`, which a parser would take for a tag."""
    return _TAG_LIKE_MARKER.sub(lambda marker: regex.sub(".", "x", marker[0]), source)


def line_at(source: str, at: int) -> int:
    return source.count("\n", 0, at) + 1


def too_deep(line: int) -> UserError:
    return UserError(f"line {line}: this is nested more deeply than the limit of {MAX_DEPTH} levels.")
