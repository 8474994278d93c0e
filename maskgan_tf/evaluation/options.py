"""What to evaluate. Each field is also a flag of `bin/evaluate`. Loads no TensorFlow."""

import contextlib
from dataclasses import dataclass

from maskgan_tf.config import MASK_STRATEGIES, MAX_SEQUENCE_LENGTH
from maskgan_tf.data.settings import FORMATS
from maskgan_tf.errors import UserError
from maskgan_tf.inference.options import MAX_PER_LABEL
from maskgan_tf.settings import Settings, setting

_SWEEP = (0.7, 0.8, 0.9, 0.95, 1.0, 1.05, 1.1)


@dataclass(frozen=True, kw_only=True)
class Options(Settings):
    data_path: str | None = setting(
        None, "A file to score whole, or a data set's folder (auto: the text that the run held out)."
    )
    split: str = setting("valid", "The part of the run's text to score.", choices=("valid", "test", "train"))
    data_set: str | None = setting(None, "The data set that --data_path holds, such as ptb (auto: the run's).")
    text_field: str | None = setting(None, "Column of --data_path that holds the text (auto: the run's).")
    label_field: str | None = setting(None, "Column of --data_path that holds each record's class (auto: the run's).")
    format: str | None = setting(None, "The kind of file in --data_path, where its name misleads.", choices=FORMATS)
    sheet: str | None = setting(None, "The sheet to read, if --data_path is a workbook.")
    encoding: str | None = setting(None, "Encoding of --data_path (auto: UTF-8).")
    layout: str | None = setting(
        None,
        "paragraphs joins the wrapped lines of --data_path. Otherwise it is read as the model's own text was.",
        choices=("records", "paragraphs", "stream"),
    )
    mask_strategy: str = setting("random", "Where the blanks go when perplexity is measured.", choices=MASK_STRATEGIES)
    is_present_rate: float = setting(
        0.5, "Share of the tokens that stay visible when perplexity is measured.", low=0, high=0.999
    )
    sequence_length: int | None = setting(
        None, "Tokens that the model reads or writes at once (auto: as trained).", low=2, high=MAX_SEQUENCE_LENGTH
    )
    seed: int = setting(0, "Seed of the masks and the samples.", low=0, high=2**31 - 1)

    grid: bool = setting(False, "Also measure perplexity with other layouts and shares of blanks.")
    bleu: bool = setting(False, "Also measure BLEU, the overlap of the filled text with the real one.")
    samples: int | None = setting(
        None,
        "Also measure the variety of this many samples (auto, where samples are needed: 1,000; 100 if pretrained).",
        low=2,
        high=1_000_000,
    )
    temperature: float = setting(1.0, "Temperature of the samples; lower is safer and duller.", low=0.001, high=100)
    judge: str | None = setting(None, "Another model, or RUN:STAGE, that says how likely the samples are.")
    reverse: int | None = setting(
        None, "Also train a language model on this many samples, and score real text with it.", low=10, high=1_000_000
    )
    temperatures: tuple[str | float, ...] = setting(
        (), "Have the judge score samples at each of these temperatures, such as 0.8,0.9,1."
    )
    compare: tuple[str, ...] = setting(
        (), "More models, or RUN:STAGE, to sample at those temperatures (auto: the run's mle beside its gan)."
    )
    per_label: int | None = setting(
        None,
        "Also write this many rows of each label, and measure how near they come to the training records and what a "
        "classifier learns from them (auto: about 1,000 in all, if the model was trained with --anonymize).",
        low=1,
        high=MAX_PER_LABEL,
    )
    report: str | None = setting(None, "Write an HTML page to this file, with every measure but --reverse.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.sweep()
        if (self.temperatures or self.compare) and not (self.judge or self.report):
            raise UserError("A temperature sweep needs --judge=RUN, a model trained separately on the same text.")

    def sweep(self) -> list[float]:
        """The temperatures to sample at, `temperature` among them; none unless a sweep was asked for."""
        if not (self.temperatures or self.compare or self.report):
            return []
        with contextlib.suppress(ValueError, TypeError):
            values = [float(value) for value in self.temperatures or _SWEEP]
            if all(0 < value <= 100 for value in values):
                return sorted({*values, self.temperature})
        raise UserError("--temperatures takes numbers above 0 and up to 100, such as 0.8,0.9,1.")
