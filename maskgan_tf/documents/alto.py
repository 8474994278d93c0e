"""ALTO: a passage for each `ComposedBlock`, and for each `TextBlock` outside one."""

from collections.abc import Iterable, Iterator

from maskgan_tf.documents.passage import Edit
from maskgan_tf.documents.scans import Box, NewWord, Rectangle, ScanFormat, ScannedLine, numbers_in
from maskgan_tf.documents.trees import Element, TextNode

_POSITION = ("hpos", "vpos", "width", "height")


class Alto(ScanFormat):
    quotes_text = True

    def blocks(self) -> Iterator[tuple[Element, list[ScannedLine]]]:
        for block in self.tree.top.find(lambda each: each.tag in ("composedblock", "textblock")):
            yield block, [self._line(line) for line in block.find(lambda each: each.tag == "textline")]

    def updated(self, word: NewWord) -> Iterable[Edit]:
        """What was said of each letter no longer holds. Nor, in a new shape, do the word's outline and alternatives."""
        element = word.box.element
        stale = element.elements() if word.shape else element.elements("glyph")
        yield from (Edit(each.start, each.end, "") for each in stale)
        if len(word.text) != word.box.end - word.box.start:
            yield from self.tree.with_attribute(element, "cc", None)
        if word.shape:
            yield from self.tree.with_attribute(element, "id", word.shape[0])
            for name, value in _position(word.shape[1]).items():
                yield from self.tree.with_attribute(element, name, value)

    def space(self, left: NewWord, right: NewWord) -> str:
        indent = super().space(left, right).removeprefix(" ")
        name = self.tree.source[left.box.element.start : left.box.element.inner_start].partition("String")[0]
        sides = sorted(word.shape[1] for word in (left, right) if word.shape and word.shape[1])
        position = _position(sides[0]._replace(left=sides[0].right, right=sides[1].left) if sides else None)
        written = "".join(f' {key.upper()}="{value}"' for key, value in position.items() if key != "height")
        return f"{indent}{name}SP{written}/>{indent}"

    def hyphenated(self, word: NewWord, whole: str | None) -> Iterable[Edit]:
        yield from self.tree.with_attribute(word.box.element, "subs_content", whole)
        if whole is None:
            yield from self.tree.with_attribute(word.box.element, "subs_type", None)

    def _line(self, line: Element) -> ScannedLine:
        strings = line.elements("string")
        has_hyphen = line.elements("hyp") or any(each.get("subs_type") == "HypPart1" for each in strings[-1:])
        return ScannedLine(line, [self._box(string) for string in strings], bool(has_hyphen))

    def _box(self, string: Element) -> Box:
        content = self.tree.attribute_span(string, "content")
        position = numbers_in(" ".join(map(string.get, _POSITION)))
        left, top, width, height = position if len(position) == 4 else [0.0] * 4
        return Box(
            element=string,
            texts=[TextNode(*content)] if content else [],
            rectangle=Rectangle(left, top, left + width, top + height) if width else None,
            confidence=self._confidence(string.get("wc")),
            alternatives=tuple(self.tree.text_of(each).strip() for each in string.elements("alternative")),
            is_part=string.get("subs_type").startswith("HypPart"),
        )

    def _confidence(self, written: str) -> float | None:
        """Tesseract writes a whole percentage after "0.", so its 0.7 means 7%."""
        if len(written) == 3 and written.startswith("0.") and "tesseract" in self.tree.source[:2_000].casefold():
            written = f"0.0{written[2]}"
        return next(iter(numbers_in(written)), None)


def _position(rectangle: Rectangle | None) -> dict[str, str]:
    if rectangle is None:
        return {}
    values = (rectangle.left, rectangle.top, rectangle.right - rectangle.left, rectangle.bottom - rectangle.top)
    return {name: f"{round(value, 3):.10g}" for name, value in zip(_POSITION, values, strict=True)}
