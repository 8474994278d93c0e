"""HTML: a passage for each paragraph, heading, list item, cell and other block."""

from maskgan_tf.documents.flow import Flow
from maskgan_tf.documents.hocr import Hocr, is_hocr
from maskgan_tf.documents.passage import FIXED, PROTECTED, Passage
from maskgan_tf.documents.trees import Element, parse_html

_INLINE = {
    *("a", "abbr", "b", "bdi", "bdo", "big", "cite", "data", "del", "dfn", "em", "font", "i", "ins", "mark", "nobr"),
    *("q", "ruby", "s", "small", "span", "strike", "strong", "sub", "sup", "time", "u", "wbr"),
}
_CODE = {"code", "kbd", "samp", "tt", "var"}
_NOT_READ = {"script", "style", "pre", "xmp", "textarea", "template", "iframe"}
_IN_A_LINE = {"img", "input", "svg", "math"}


def read(source: str) -> list[Passage]:
    """A page that is hOCR is read as that.

    >>> [passage.text for passage in read("<h1>Tea &amp; cake</h1><p>Run <code>make</code>.<script>x()</script>")]
    ['Tea & cake', 'Run `make`.']
    """
    tree = parse_html(source)
    return Hocr(tree).read() if is_hocr(tree) else _WebPage(tree).read([tree.top])


class _WebPage(Flow):
    def element(self, element: Element, flags: int) -> None:
        tag = element.tag
        if tag in ("sub", "sup") or element.get("translate") == "no":  # Such as a footnote's number, or a name.
            flags |= PROTECTED
        if tag in _INLINE:
            self.inline(element, flags)
        elif tag in _CODE:
            self.code(element)
        elif tag == "br":
            self.builder.line_break(element.start)
        elif tag in _IN_A_LINE:
            self.builder.space(element.start, element.start, FIXED)
        elif tag in _NOT_READ:
            self.end_passage()
        elif tag not in ("rt", "rp"):  # Those say how ruby is pronounced.
            self.block(element, flags)
