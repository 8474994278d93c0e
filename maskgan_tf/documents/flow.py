"""`Flow`: reading running text out of a tree, which web pages and editions share."""

import regex

from maskgan_tf.documents.building import PassageBuilder, escape_markup
from maskgan_tf.documents.passage import CONTROL_CHARACTERS, FIXED, PROTECTED, Passage
from maskgan_tf.documents.trees import Element, Tree

_NOT_IN_CDATA = regex.compile(rf"{CONTROL_CHARACTERS.pattern}|[<>&\]]")


class Flow:
    """A format says in `element` what each of its elements means."""

    has_markers = True

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.builder = PassageBuilder(tree.source)
        self._passages: list[Passage] = []

    def element(self, element: Element, flags: int) -> None:
        raise NotImplementedError

    def read(self, elements: list[Element]) -> list[Passage]:
        for element in elements:
            self.block(element, 0)
        return sorted(self._passages, key=lambda passage: passage.starts[0])

    def inline(self, element: Element, flags: int) -> None:
        for child in element.children:
            if isinstance(child, Element):
                self.element(child, flags)
            else:
                self.builder.markup_text(child.start, child.end, flags, self.tree.entities, child.is_raw)

    def block(self, element: Element, flags: int) -> None:
        self.end_passage()
        self.inline(element, flags)
        self.end_passage()

    def aside(self, element: Element, flags: int) -> None:
        """A note is read apart, and the text around it as one."""
        around = self.builder
        self.builder = PassageBuilder(self.tree.source)
        self.block(element, flags)
        self.builder = around

    def code(self, element: Element) -> None:
        """It reads as Markdown would show it, so that it stays code wherever the text goes."""
        if text := " ".join(self.tree.text_of(element).split()):
            self.builder.put(f"`{text}`", element.start, element.end, FIXED | PROTECTED)

    def end_passage(self) -> None:
        if self.builder.length:
            self._passages.append(self.builder.passage(Passage, has_markers=self.has_markers, **escaping(self.tree)))
        self.builder = PassageBuilder(self.tree.source)


def escaping(tree: Tree) -> dict[str, object]:
    """The fields of a `Passage` that say how new text is written between the tree's tags."""
    return {"escape": escape_markup, "unwritable": _NOT_IN_CDATA if tree.has_raw_text else CONTROL_CHARACTERS}
