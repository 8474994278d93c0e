"""PAGE: a passage for each `TextRegion`. The texts of a line and of a region repeat those of their words."""

import itertools
from collections.abc import Iterable, Iterator

import regex
from rapidfuzz.distance import Levenshtein

from maskgan_tf.documents.building import PassageBuilder
from maskgan_tf.documents.passage import CharacterEdit, Edit, Passage
from maskgan_tf.documents.scans import Box, NewWord, Rectangle, ScanFormat, ScannedBlock, ScannedLine, numbers_in
from maskgan_tf.documents.trees import Element

_TAGGED_RANGE = regex.compile(r"offset:(\d{1,9}); ?length:(\d{1,9})")  # How Transkribus marks names and styles.


class Page(ScanFormat):
    def blocks(self) -> Iterator[tuple[Element, list[ScannedLine]]]:
        for region in _regions(self.tree.top):
            lines = [self._line(line) for line in region.elements("textline")]
            if not any(box.texts for line in lines for box in line.boxes) and not region.elements("textregion"):
                lines = [ScannedLine(region, [self._box(region, is_line=True)])]
            yield region, lines

    def updated(self, word: NewWord) -> Iterable[Edit]:
        """The letters' own boxes no longer hold. Nor, in a new shape, do the word's alternatives and baseline."""
        element = word.box.element
        stale = element.elements("glyph") + (
            [*_equivalents(element)[1:], *element.elements("baseline")] if word.shape else []
        )
        yield from (Edit(each.start, each.end, "") for each in stale)
        if word.shape:
            yield from self.tree.with_attribute(element, "id", word.shape[0])
        if word.shape and word.shape[1]:
            left, top, right, bottom = map(round, word.shape[1])
            points = f"{left},{top} {right},{top} {right},{bottom} {left},{bottom}"
            yield from self.tree.with_attribute(element.elements("coords")[0], "points", points)

    def summaries(self, passage: ScannedBlock, characters: list[str]) -> Iterable[Edit]:
        ranges = {line.element: (line.boxes[0].start, line.boxes[-1].end) for line in passage.lines}
        read = {box.texts[0] for line in passage.lines for box in line.boxes}
        for element, (start, end) in (ranges | {passage.element: (0, len(passage.text))}).items():
            was = passage.text[start:end]
            if "".join(characters[start:end]) != was:
                yield from self._moved_tags(element, characters[start:end])
                for text in _texts(element):
                    if read.isdisjoint(text.texts()):
                        yield from self._in_step(text, was, characters[start:end], passage)

    def _in_step(self, element: Element, was: str, characters: list[str], passage: Passage) -> Iterator[Edit]:
        """Makes the changes in an element's own copy of a text, wherever that copy agreed with it."""
        builder = PassageBuilder(self.tree.source)
        for node in element.texts():
            builder.markup_text(node.start, node.end, 0, self.tree.entities, node.is_raw)
        copy = builder.passage(Passage, escape=passage.escape)
        for kind, start, end, own_start, _ in Levenshtein.opcodes(was.replace("\n", " "), copy.text).as_list():
            for at in range(start, end) if kind == "equal" else ():
                if characters[at] != was[at]:
                    yield copy.patch(CharacterEdit(own_start + at - start, 0, characters[at]))

    def _moved_tags(self, element: Element, characters: list[str]) -> list[Edit]:
        offsets = [0, *itertools.accumulate(map(len, characters))]

        def moved(tag: regex.Match) -> str:
            start, end = (offsets[min(at, len(characters))] for at in (int(tag[1]), int(tag[1]) + int(tag[2])))
            return f"offset:{start}; length:{end - start}"

        return self.tree.with_attribute(element, "custom", _TAGGED_RANGE.sub(moved, element.get("custom")))

    def _line(self, line: Element) -> ScannedLine:
        boxes = [self._box(word) for word in line.elements("word")]
        return ScannedLine(line, boxes if any(box.texts for box in boxes) else [self._box(line, is_line=True)])

    def _box(self, element: Element, is_line: bool = False) -> Box:
        equivalents = _equivalents(element)
        texts = [text for each in equivalents for text in each.elements("unicode")]
        points = " ".join(each.get("points") for each in element.elements("coords"))
        return Box(
            element=element,
            texts=list(texts[0].texts()) if texts else [],
            rectangle=Rectangle.around(numbers_in(points)),
            confidence=next(iter(numbers_in(equivalents[0].get("conf"))), None) if equivalents else None,
            alternatives=() if is_line else tuple(self.tree.text_of(each).strip() for each in texts[1:]),
            is_line=is_line,
        )


def _regions(element: Element) -> Iterator[Element]:
    """Those with text. A table's cells and other regions may lie inside one."""
    for region in element.find(lambda each: each.tag in ("textregion", "tablecell")):
        yield region
        yield from _regions(region)


def _equivalents(element: Element) -> list[Element]:
    """The one with the lowest index is its text, and the others are alternatives."""
    return sorted(element.elements("textequiv"), key=lambda each: numbers_in(each.get("index")))


def _texts(element: Element) -> list[Element]:
    return [text for each in _equivalents(element)[:1] for text in each.elements("unicode", "plaintext")]
