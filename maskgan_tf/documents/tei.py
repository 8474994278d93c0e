"""TEI, as EEBO-TCP and the EpiDoc Guidelines use it. A `<gap>` that is filled becomes a `<supplied>`."""

import html
from collections.abc import Callable

import regex

from maskgan_tf.documents.building import escape_markup
from maskgan_tf.documents.flow import Flow
from maskgan_tf.documents.marks import about
from maskgan_tf.documents.passage import FIXED, PROTECTED, SETTLED, Gap, Passage, SourceWord
from maskgan_tf.documents.trees import Element, Tree, parse_html

RESPONSIBLE = "urn:maskgan:model"  # The `resp` of what a model has supplied.
HIGH_CERTAINTY = 0.9

_BLOCKS = {
    *("text", "front", "body", "back", "group", "div", *(f"div{level}" for level in range(1, 8)), "floatingtext"),
    *("p", "ab", "lg", "head", "list", "item", "label", "table", "row", "cell", "sp", "speaker", "u", "epigraph"),
    *("opener", "closer", "salute", "signed", "dateline", "byline", "trailer", "argument", "titlepage", "titlepart"),
    *("docauthor", "docimprint", "castitem", "listbibl", "entry"),
}
_ASIDES = {"note", "stage", "figure"}
_NOT_READ = {"teiheader", "fw", "surplus", "am", "certainty", "precision", "index", "egxml", "desc", "figdesc"}
_CODE = {"code", "eg", "formula", "gi", "att", "val", "tag", "ident"}
_SETTLED = {"supplied", "sic", "corr", "orig", "reg", "abbr", "expan", "del", "foreign", "num", "g"}
# Of the children of each, the first that has one of these tags is read, or else the first of all.
_CHOICES = {"choice": ("corr", "reg", "expan"), "app": ("lem", "rdg"), "subst": ("add",)}
_LOSSES = regex.compile(r"(?i)^$|lost|illegible|damage|missing")
_LIMITS = (("atleast", "min"), ("atmost", "max"))
_KEPT_ATTRIBUTES = ("xml:id", "id", "n", "xml:lang", "facs", "corresp", "ana")


def read(tree: Tree) -> list[Passage]:
    """The text, without the header. Of an inscription that is the edition, without translation and commentary."""
    editions = list(tree.top.find(lambda each: each.tag == "div" and each.get("type") == "edition"))
    return _Edition(tree).read(editions or list(tree.top.find(lambda each: each.tag == "text")))


def read_fragment(source: str) -> Passage:
    """Some TEI that need not be well-formed, such as a line of a file, as one passage.

    >>> read_fragment('<l>ca<gap quantity="2" unit="character"/> &amp; <hi>d</hi>og').text
    'ca• & dog'
    """
    tree = parse_html(source)
    edition = _Fragment(tree)
    edition.inline(tree.top, 0)
    return edition.builder.passage(Passage, escape=escape_markup, has_markers=False)


class _Edition(Flow):
    has_markers = False  # A row of underscores is something that the original has.

    def __init__(self, tree: Tree) -> None:
        super().__init__(tree)
        roots = tree.top.elements()
        # A file that names EpiDoc's schema must keep to its shorter lists of values.
        self._is_epidoc = bool(roots) and "epidoc" in tree.source[: roots[0].inner_start].lower()
        self._last_word_end = -1
        self._numerals = 0

    def element(self, element: Element, flags: int) -> None:
        tag = element.tag
        if tag in _SETTLED or tag in _CHOICES:
            flags |= PROTECTED if element.get("resp") == RESPONSIBLE else SETTLED
        if tag in _BLOCKS:
            self.block(element, flags)
        elif tag in _ASIDES:
            self.aside(element, flags)
        elif tag in _CODE:
            self.code(element)
        elif tag in _CHOICES:
            options = [each for wanted in _CHOICES[tag] for each in element.elements(wanted)] + element.elements()
            for option in options[:1]:
                self.element(option, flags)
        elif tag == "gap":
            self.builder.gap(element.start, element.end, self._gap(element))
        elif element.get("break") == "no" or element.get("ref").startswith("char:EOL") or _is_in_word(element):
            self.builder.join()
        elif tag in ("lb", "cb", "pb", "space"):
            self.builder.space(element.start, element.start, FIXED, " " if tag == "space" else "\n")
        elif tag == "l":
            self.builder.line_break(element.start)
            self.inline(element, flags)
            self.builder.line_break(element.end)
        elif tag == "w":
            self._word(element, flags)
        elif tag not in _NOT_READ:
            self._numerals += tag == "num"
            self.inline(element, flags)
            self._numerals -= tag == "num"

    def _word(self, element: Element, flags: int) -> None:
        if element.start == self._last_word_end and element.get("part") not in ("M", "F"):
            self.builder.space(element.start, element.start, FIXED)
        start = len(self.builder)
        self.inline(element, flags)
        if word_id := element.get("xml:id") or element.get("id"):
            self.builder.words.append(SourceWord(start, self.builder.length, word_id))
        self._last_word_end = element.end

    def _gap(self, element: Element) -> Gap:
        """No context can tell a numeral, and a gap with a `<certainty>` may be none at all."""
        if not _LOSSES.search(element.get("reason")) or self._numerals or element.elements("certainty"):
            return Gap(0, None)
        return Gap(0, *_size(element), self._brackets(element))

    def _brackets(self, gap: Element) -> Callable[[float | None], tuple[str, str]]:
        prefix = regex.match(r"<([^\s/>:]+:)?", self.tree.source, pos=gap.start)[1] or ""
        reason = gap.get("reason") or "lost"
        if self._is_epidoc and reason != "lost":  # It has no `illegible` for what is supplied.
            reason = "undefined"
        kept = {"reason": reason} | {key: gap.get(key) for key in _KEPT_ATTRIBUTES if gap.get(key)}

        def brackets(probability: float | None) -> tuple[str, str]:
            """With no probability, a person has supplied it."""
            attributes = dict(kept)
            if probability is not None:
                level = "high" if probability >= HIGH_CERTAINTY else "low"
                attributes |= {"resp": RESPONSIBLE, "cert": level if self._is_epidoc else f"{probability:.2f}"}
            written = "".join(f' {key}="{html.escape(value)}"' for key, value in attributes.items())
            return f"<{prefix}supplied{written}>", f"</{prefix}supplied>"

        return brackets


class _Fragment(_Edition):
    def block(self, element: Element, flags: int) -> None:
        self.builder.line_break(element.start)
        self.inline(element, flags)
        self.builder.line_break(element.end)

    aside = block


def _is_in_word(element: Element) -> bool:
    """An older way to say `break="no"`."""
    return element.tag == "lb" and element.get("type") in ("worddiv", "inWord")


def _size(gap: Element) -> tuple[str | None, int, int | None]:
    """The unit, and the fewest and the most of it, from EpiDoc's attributes or an `extent` such as `1+ letters`."""
    amount = gap.get("quantity") or gap.get("extent")
    unit = (gap.get("unit") or regex.sub(r"unknown|[^A-Za-z]", "", amount)).lower()
    if unit in ("", "span", "spans"):  # Some words, if nothing says how many.
        return ("words", 1, 4) if unit or not amount.strip().isdecimal() else (None, 0, None)
    kind = "letters" if regex.search("char|letter", unit) else "words" if "word" in unit else None
    numbers = [int(number) for number in regex.findall(r"\d{1,6}", amount)]
    least, most = (regex.search(r"\d{1,6}|$", gap.get(a) or gap.get(b))[0] for a, b in _LIMITS)
    if least or most:
        return kind, int(least or 1), int(most) if most else None
    if not numbers:
        return kind, 0, None
    if gap.get("precision") in ("low", "medium") or regex.match(r"c\b|ca\b|about", amount):
        return kind, *about(numbers[0])
    return kind, numbers[0], None if "+" in amount else numbers[-1]
