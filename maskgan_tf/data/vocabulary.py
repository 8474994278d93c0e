"""Everything needed to turn text into ids and back, as plain data."""

import dataclasses
import json
from dataclasses import dataclass, field

from maskgan_tf.errors import UserError

UNKNOWN, END = "<unk>", "<eos>"
CONTINUATION = "##"
# Spellings that a reader would take for markers. In a corpus they count as unknown words.
RESERVED = (UNKNOWN, END, "<m>", "___")


@dataclass(frozen=True, kw_only=True)
class Vocabulary:
    """The tokens of a model and the conventions of its text.

    Attributes:
        tokens: by id; in vocabularies built here, the commonest first and the labels last.
        labels: the id of each class's token.
        spellings: how a case-folded token is nearly always written, such as `I`.
        glued_left, glued_right: tokens written with no space before, or after, them.
        spaced: whether other tokens have spaces between them.
        whole_records: most records fit in a window, so a user's text is taken to end where it ends.
        first_word_given: the model conditions on a text's first word and never predicts it.
    """

    tokens: list[str]
    tokenizer: str
    layout: str
    token_pattern: str | None = None
    lowercase: bool = False
    labels: dict[str, int] = field(default_factory=dict)
    spellings: dict[str, str] = field(default_factory=dict)
    glued_left: list[str] = field(default_factory=list)
    glued_right: list[str] = field(default_factory=list)
    spaced: bool = True
    whole_records: bool = False
    first_word_given: bool = False

    def __len__(self) -> int:
        return len(self.tokens)

    @property
    def end(self) -> int:
        """Id of the end marker, which also opens a text. A vocabulary without one uses id 0."""
        return self.tokens.index(END) if END in self.tokens else 0

    @property
    def unknown(self) -> int:
        return self.tokens.index(UNKNOWN) if UNKNOWN in self.tokens else self.end

    def special_ids(self) -> list[int]:
        """The ids that are never a fill."""
        marked = [index for index, token in enumerate(self.tokens) if token in RESERVED or not token]
        return marked + list(self.labels.values())

    def word_ids(self) -> dict[str, int]:
        """The id of every token that text can spell."""
        labels = set(self.labels.values())
        return {token: index for index, token in enumerate(self.tokens) if index not in labels}

    def label_id(self, label: str | None) -> int:
        """The id of a class named in any letter case; the end marker stands for no class."""
        if label is None:
            return self.end
        if not self.labels:
            raise UserError("This model has no labels. Train with --label_field to use --label.")
        for name in (label, *(n for n in self.labels if n.casefold() == label.casefold())):
            if name in self.labels:
                return self.labels[name]
        raise UserError(f"This model has no label {label!r}. It has: {', '.join(self.labels)}.")

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self), ensure_ascii=False, indent=0)

    @classmethod
    def from_json(cls, text: str) -> "Vocabulary":
        return cls(**json.loads(text))
