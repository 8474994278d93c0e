"""hOCR: a passage for each area of text, or for whatever else holds lines."""

from collections.abc import Iterable, Iterator

import regex

from maskgan_tf.documents.passage import Edit
from maskgan_tf.documents.scans import Box, NewWord, Rectangle, ScanFormat, ScannedLine, numbers_in
from maskgan_tf.documents.trees import Element, TextNode, Tree

_LINES = {"ocr_line", "ocrx_line", "ocr_header", "ocr_footer", "ocr_caption", "ocr_textfloat"}
_WORDS = {"ocrx_word", "ocr_word"}
_BOX = regex.compile(r"(?<=(?:^|;)\s*bbox )[\d. -]*\d")
_CONFIDENCE = regex.compile(r"\bx_wconf ([\d.]+)")
_OF_EACH_LETTER = regex.compile(r";\s*(?:x_bboxes|x_confs|cuts) [^;]*")


def is_hocr(tree: Tree) -> bool:
    return any(tree.top.find(lambda each: _is(each, _LINES | _WORDS)))


class Hocr(ScanFormat):
    def blocks(self) -> Iterator[tuple[Element, list[ScannedLine]]]:
        for block in self.tree.top.find(lambda each: _is(each, {"ocr_carea"}) or any(map(_is_line, each.elements()))):
            yield block, [self._line(line) for line in block.find(_is_line)]

    def updated(self, word: NewWord) -> Iterable[Edit]:
        """What was said of each letter no longer holds. Nor, in a new shape, do the word's alternatives."""
        element = word.box.element
        title = _OF_EACH_LETTER.sub("", element.get("title"))
        if word.shape:
            yield from self.tree.with_attribute(element, "id", word.shape[0])
            yield from (Edit(each.start, each.end, "") for each in _alternatives(element))
            if word.shape[1]:
                title = _BOX.sub(" ".join(str(round(edge)) for edge in word.shape[1]), title)
        yield from self.tree.with_attribute(element, "title", title)

    def _line(self, line: Element) -> ScannedLine:
        words = [self._box(word) for word in line.find(lambda each: _is(each, _WORDS))]
        return ScannedLine(line, words or [self._box(line, is_line=True)])

    def _box(self, element: Element, is_line: bool = False) -> Box:
        title = element.get("title")
        confidence = numbers_in("".join(_CONFIDENCE.findall(title)[:1]))
        return Box(
            element=element,
            texts=list(_texts(element)),
            rectangle=Rectangle.around(numbers_in("".join(_BOX.findall(title)[:1]))),
            confidence=confidence[0] / 100 if confidence else None,
            alternatives=tuple(self.tree.text_of(each).strip() for each in _alternatives(element)),
            is_line=is_line,
        )


def _is(element: Element, classes: set[str]) -> bool:
    return not classes.isdisjoint(element.get("class").split())


def _is_line(element: Element) -> bool:
    """A caption may be one line, or hold several. Some engines put words straight into a paragraph."""
    children = element.elements()
    holds_words = any(_is(each, _WORDS) for each in children)
    return holds_words or (_is(element, _LINES) and not any(_is(each, _LINES) for each in children))


def _alternatives(element: Element) -> Iterator[Element]:
    return element.find(lambda each: each.tag == "del")


def _texts(element: Element) -> Iterator[TextNode]:
    """Without the alternatives, and without Tesseract's choices for each letter."""
    for child in element.children:
        if isinstance(child, TextNode):
            yield child
        elif child.tag != "del" and not child.get("id").startswith(("lstm_choices", "timestep", "symbol")):
            yield from _texts(child)
