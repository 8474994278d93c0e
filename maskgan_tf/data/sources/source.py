"""Text that has not been read yet."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from maskgan_tf.data.tables import Record

Records = Callable[[], Iterable[Record]]


@dataclass
class Tally:
    """What reading the training text has come across, besides its records."""

    columns: list[str] = field(default_factory=list)
    empty: int = 0
    skipped: int = 0
    warnings: list[str] = field(default_factory=list)

    def summary(self, records: int, duplicates: int) -> str:
        columns = "".join(f"column {name!r}, " for name in self.columns)
        return (
            f"{columns}{records:,} records kept ({duplicates:,} duplicates among them), "
            f"{self.empty:,} empty, {self.skipped:,} skipped"
        )


@dataclass(frozen=True, kw_only=True)
class Source:
    """A data set's splits, and what suits its text.

    Attributes:
        name: what messages call it: the user's path, if there is one.
        kind: what a model's card calls it, such as `csv` or `imdb`.
        splits: `train`, and `valid` and `test` where the data set has its own.
        identity: changes whenever the text does; part of the cache's key.
        layout, tokenizer: used unless the user says otherwise.
        keeps_rare_words: its vocabulary is fixed by custom, so `min_count` does not apply.
        tally: filled in as `train` is read.
    """

    name: str
    kind: str
    splits: dict[str, Records]
    identity: str
    layout: str | None = None
    tokenizer: str = "word"
    keeps_rare_words: bool = False
    tally: Tally = field(default_factory=Tally)
