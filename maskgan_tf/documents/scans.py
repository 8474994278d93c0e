"""What ALTO, PAGE and hOCR share: lines of words, each in a box.

A block's words are read with spaces and line breaks between them. An edit that takes a space away merges two boxes,
and one that adds a space divides a box in proportion to the letters on each side.
"""

import html
import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from maskgan_tf.documents.building import PassageBuilder
from maskgan_tf.documents.flow import escaping
from maskgan_tf.documents.passage import FIXED, PROTECTED, Edit, Passage, SourceWord, rewritten
from maskgan_tf.documents.trees import Element, TextNode, Tree
from maskgan_tf.text import prose


class Rectangle(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def around(cls, points: Sequence[float]) -> "Rectangle | None":
        """From x and y in turn."""
        xs = points[::2]
        ys = points[1::2]
        return cls(min(xs), min(ys), max(xs), max(ys)) if len(ys) >= 2 else None


@dataclass(eq=False)
class Box:
    """A word, or a whole line if the file has no boxes for its words.

    Attributes:
        texts: where its text lies in the source.
        start, end: where that lies in the passage.
        is_part: whether the file says that it is a part of a hyphenated word.
    """

    element: Element
    texts: list[TextNode]
    rectangle: Rectangle | None = None
    confidence: float | None = None
    alternatives: tuple[str, ...] = ()
    is_line: bool = False
    is_part: bool = False
    start: int = 0
    end: int = 0


class ScannedLine(NamedTuple):
    element: Element
    boxes: list[Box]
    has_hyphen: bool = False  # Its last word goes on in the next line, whether or not its text ends in a hyphen.


class NewWord(NamedTuple):
    """A word after the edits. It has a `shape` of its own, with an id and a rectangle, if it was divided or merged."""

    box: Box
    text: str
    shape: tuple[str, Rectangle | None] | None = None


class ScanFormat:
    """What a format knows: where its lines are, and what else must change with a word."""

    quotes_text = False  # Whether a word's text is an attribute's value.

    def __init__(self, tree: Tree) -> None:
        self.tree = tree

    def blocks(self) -> Iterator[tuple[Element, list[ScannedLine]]]:
        raise NotImplementedError

    def updated(self, word: NewWord) -> Iterable[Edit]:
        """The edits to a word's element besides those of its text. It may get a new shape, and lose what is stale."""
        raise NotImplementedError

    def space(self, left: NewWord, right: NewWord) -> str:
        """The source between the parts of a divided word. By default that is what stands before the word's element."""
        before = self.tree.source[max(left.box.element.start - 200, 0) : left.box.element.start]
        return before[len(before.rstrip()) :] or " "

    def hyphenated(self, word: NewWord, whole: str | None) -> Iterable[Edit]:
        """For a box that `is_part`: the edits for its `whole` word, which is None if it is no longer a part."""
        return ()

    def summaries(self, passage: "ScannedBlock", characters: list[str]) -> Iterable[Edit]:
        """The edits to the texts of lines and regions. `characters` has what becomes of each of the passage's."""
        return ()

    def read(self) -> list[Passage]:
        passages = (_read_block(self, element, lines) for element, lines in self.blocks())
        filled = [passage for passage in passages if passage.text]
        for earlier, later in itertools.pairwise(filled):
            if earlier.text.endswith(tuple(prose.HYPHENS)):  # The two parts of this word cannot be read together.
                earlier.protect(earlier.lines[-1].boxes[-1])
                later.protect(later.lines[0].boxes[0])
        return list(filled)


@dataclass
class ScannedBlock(Passage):
    format: ScanFormat = field(kw_only=True)
    element: Element = field(kw_only=True)
    lines: list[ScannedLine] = field(kw_only=True)

    def protect(self, box: Box) -> None:
        if not box.is_line:
            protected = bytes(flags | PROTECTED for flags in self.flags[box.start : box.end])
            self.flags = self.flags[: box.start] + protected + self.flags[box.end :]

    def patches(self, edits: Iterable[Edit]) -> list[Edit]:
        edits = list(edits)
        if not edits:
            return []
        characters = self.edited_characters(edits)
        in_place: dict[int, list[Edit]] = {}
        for change in itertools.chain.from_iterable(map(self.character_edits, edits)):
            in_place.setdefault(change.at, []).append(self.patch(change))

        groups = [
            [(boxes, self._words(boxes, characters)) for boxes in _groups(line, characters)] for line in self.lines
        ]
        wholes = self._whole_words(groups)
        patches = list(self.format.summaries(self, characters))
        for boxes, words in itertools.chain.from_iterable(groups):
            patches += self._group_patches(boxes, words, wholes, in_place)
        return patches

    def _words(self, boxes: list[Box], characters: list[str]) -> list[NewWord]:
        """What becomes of some boxes that are no longer parted by spaces."""
        text = _text_in(boxes, characters)
        left = [box for box in boxes if _text_in([box], characters)] or boxes
        model = max(left, key=lambda box: box.is_part)
        texts = [text] if model.is_line else text.split()
        if len(left) == len(texts) == 1:
            is_in_place = texts[0] == "".join(characters[model.start : model.end]) or model.is_line
            return [NewWord(model, texts[0], None if is_in_place else (model.element.get("id"), model.rectangle))]
        rectangle = Rectangle.around([edge for box in left for edge in box.rectangle or ()])
        shapes = zip(_ids(model.element.get("id"), self.format.tree.ids), _divided(rectangle, texts), strict=False)
        return [NewWord(model, each, shape) for each, shape in zip(texts, shapes, strict=True)]

    def _whole_words(self, groups: list[list[tuple[list[Box], list[NewWord]]]]) -> dict[NewWord, str]:
        """For both parts of each hyphenated word: the whole word if it has changed, and otherwise ""."""
        wholes: dict[NewWord, str] = {}
        for line, earlier, later in zip(self.lines, groups, groups[1:], strict=False):
            parts = earlier[-1][1][-1:] + later[0][1][:1]
            if line.has_hyphen and len(parts) == 2:
                is_changed = any(part.text != self.text[part.box.start : part.box.end] for part in parts)
                wholes |= dict.fromkeys(parts, (parts[0].text.rstrip(prose.HYPHENS) + parts[1].text) * is_changed)
        return wholes

    def _group_patches(
        self, boxes: list[Box], words: list[NewWord], wholes: dict[NewWord, str], in_place: dict[int, list[Edit]]
    ) -> list[Edit]:
        written = []
        for word in words:
            box = word.box
            patches = []
            if word.shape:
                first, *others = box.texts
                patches += [Edit(*first[:2], self.escape(word.text)), *(Edit(*each[:2], "") for each in others)]
            else:
                patches += [patch for at in range(box.start, box.end) for patch in in_place.get(at, ())]
            if patches:
                patches += self.format.updated(word)
            if box.is_part and (wholes.get(word) or (word.shape and word not in wholes)):
                patches += self.format.hyphenated(word, wholes.get(word))
            if len(boxes) == len(words) == 1:
                return patches
            start = box.element.start
            shifted = (Edit(each.start - start, each.end - start, each.text) for each in patches)
            written.append(rewritten(self.source[start : box.element.end], shifted))
        spaces = [*itertools.starmap(self.format.space, itertools.pairwise(words)), ""]
        return [Edit(boxes[0].element.start, boxes[-1].element.end, "".join(map(str.__add__, written, spaces)))]


def _read_block(format: ScanFormat, element: Element, lines: list[ScannedLine]) -> ScannedBlock:
    tree = format.tree
    builder = PassageBuilder(tree.source)
    kept = []
    for line in lines:
        builder.line_break(line.element.start)
        boxes: list[Box] = []
        for box in line.boxes:
            if any(tree.source[each.start : each.end].strip() for each in box.texts):
                if boxes:
                    builder.space(boxes[-1].element.end, boxes[-1].element.end, FIXED * boxes[-1].is_line)
                _read_box(builder, tree, box)
                boxes.append(box)
        if boxes:
            kept.append(line._replace(boxes=boxes))
            if line.has_hyphen and tree.source[boxes[-1].texts[-1].end - 1] not in prose.HYPHENS:
                builder.put("-", boxes[-1].element.end, boxes[-1].element.end, FIXED)
    fields = escaping(tree) | ({"escape": html.escape} if format.quotes_text else {})
    passage = builder.passage(ScannedBlock, format=format, element=element, lines=kept, **fields)
    for line in kept:
        for box in line.boxes:
            box.is_line |= " " in passage.text[box.start : box.end]
            if box.is_part and box not in (line.boxes[0], line.boxes[-1]):  # A speck stands between it and the hyphen.
                passage.protect(box)
    return passage


def _read_box(builder: PassageBuilder, tree: Tree, box: Box) -> None:
    box.start = len(builder)
    for node in box.texts:
        if box.is_line or tree.source[node.start : node.end].strip():  # Letters may have boxes, on lines of their own.
            builder.markup_text(node.start, node.end, 0, tree.entities or {}, node.is_raw)
    box.end = builder.length
    confidence = box.confidence if box.confidence is None or 0 <= box.confidence <= 1 else None
    builder.words.append(SourceWord(box.start, box.end, box.element.get("id"), confidence, box.alternatives))


def _groups(line: ScannedLine, characters: list[str]) -> list[list[Box]]:
    """The line's boxes, in runs that no space parts any longer. A box with nothing left in it joins a neighbour."""
    groups: list[list[Box]] = []
    last_end = None  # Of the last box that has text.
    for box in line.boxes:
        has_text = bool(_text_in([box], characters))
        is_apart = has_text and last_end is not None and "".join(characters[last_end : box.start]).isspace()
        if is_apart or not groups:
            groups.append([])
        groups[-1].append(box)
        last_end = box.end if has_text else last_end
    return groups


def _text_in(boxes: list[Box], characters: list[str]) -> str:
    return "".join(characters[boxes[0].start : boxes[-1].end]).strip()


def _divided(rectangle: Rectangle | None, texts: list[str]) -> Iterator[Rectangle | None]:
    """A part for each word, as if all letters and spaces were equally wide."""
    total = len(" ".join(texts))
    is_right_to_left = any(unicodedata.bidirectional(letter) in ("R", "AL") for letter in texts[0])
    start = 0
    for text in texts:
        cuts = (total - start - len(text), total - start) if is_right_to_left else (start, start + len(text))
        if rectangle:
            width = rectangle.right - rectangle.left
            left, right = (rectangle.left + (width if cut == total else round(width * cut / total)) for cut in cuts)
        yield rectangle and rectangle._replace(left=left, right=right)
        start += len(text) + 1


def _ids(first: str, taken: set[str]) -> Iterator[str]:
    yield first
    yield from (new for number in itertools.count(2) if (new := f"{first}_{number}") not in taken)


def numbers_in(text: str) -> list[float]:
    """
    >>> numbers_in("10,20 30.5,-4")
    [10.0, 20.0, 30.5, -4.0]
    """
    return [float(number) for number in re.findall(r"-?\d{1,9}(?:\.\d+)?", text)]
