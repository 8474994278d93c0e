"""The settings that say which text to read, and how."""

from dataclasses import dataclass

from maskgan_tf.errors import UserError
from maskgan_tf.settings import Settings, setting

MAX_VOCABULARY = 200_000
DEFAULT_VOCABULARY = 10_000
FORMATS = ("text", "txt", "csv", "tsv", "json", "jsonl", "xlsx", "parquet", "markdown", "html", "xml", "srt", "vtt")


@dataclass(frozen=True, kw_only=True)
class DataConfig(Settings):
    """Where the text comes from and how it becomes tokens."""

    data_set: str = setting("text", "Where the text is from: imdb, ptb, demo, tfds:NAME, or text for your own files.")
    data_path: str | None = setting(
        None, "Your text, table or document, or a folder of them; or a local copy of imdb or ptb."
    )
    valid_path: str | None = setting(None, "File of text to validate on; otherwise some is cut from the training text.")
    test_path: str | None = setting(None, "File of text to keep for a final test.")
    text_field: str | None = setting(
        None,
        "Column that holds the text: its name, its number from 1 if there is no header, or a key such as post.body.",
    )
    label_field: str | None = setting(None, "Column that holds each record's class, for the model to write by class.")
    person_field: str | None = setting(
        None,
        "Column that says who wrote each record. Then --min_count counts people, and no one's own phrases are learnt.",
    )
    anonymize: bool = setting(False, "Replace names, addresses and numbers by made-up ones before anything is learnt.")
    name_model: str = setting(
        "dslim/bert-base-NER-uncased", "The published model, or its folder, that finds names for --anonymize."
    )
    format: str | None = setting(None, "The kind of file, where its name misleads.", choices=FORMATS)
    sheet: str | None = setting(
        None, "The sheet of a workbook to read (auto: the first visible one that holds anything)."
    )
    encoding: str = setting("utf-8", "Encoding of the files that do not start with a byte-order mark.")
    noisy: bool = setting(False, "The text has errors, as scans do. Mend those that are sure before learning from it.")
    layout: str | None = setting(
        None,
        "records: each line or row is a text. paragraphs: an empty line ends a text. stream: all is one running text.",
        choices=("records", "paragraphs", "stream"),
    )
    tokenizer: str | None = setting(
        None,
        "What a token is (auto: word; whitespace for ptb).",
        choices=("word", "whitespace", "char", "regex", "wordpiece"),
    )
    token_pattern: str | None = setting(None, "RE2 pattern of one token, for --tokenizer=regex.")
    lowercase: bool | None = setting(None, "Treat upper and lower case as the same (auto: for word and wordpiece).")
    vocab_size: int | None = setting(
        None,
        "Most tokens in the vocabulary (auto: 10,000, or every word with --min_count=1).",
        low=4,
        high=MAX_VOCABULARY,
    )
    min_count: int = setting(
        2,
        "A word is learnt if this many different records hold it, and an identifier if ten do, as rarer ones may be "
        "private. With 1, all are learnt.",
        low=1,
    )
    valid_fraction: float = setting(0.05, "Share of the text that is held out for validation.", low=0.001, high=0.5)
    split_seed: int = setting(0, "Seed that picks the records held out for validation.", low=0, high=2**31 - 1)
    reads_documents: bool = setting(True, "")  # False in a run of format 1 or 2, which read Markdown as lines.

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.token_pattern and self.tokenizer is None:
            object.__setattr__(self, "tokenizer", "regex")
        if (self.tokenizer == "regex") != bool(self.token_pattern):
            raise UserError("--tokenizer=regex and --token_pattern=PATTERN go together.")

    @property
    def is_mended(self) -> bool:
        """Whether the records are changed before they are learnt."""
        return self.noisy or self.anonymize

    @property
    def vocabulary_limit(self) -> int:
        """`vocab_size`, or what it is when it is not given."""
        if self.vocab_size is not None:
            return self.vocab_size
        keeps_every_word = self.min_count == 1 and self.tokenizer != "wordpiece"
        return MAX_VOCABULARY if keeps_every_word else DEFAULT_VOCABULARY
