"""How to choose among fills. Each field is also a flag of `bin/infill` or `bin/sample`."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from maskgan_tf.errors import UserError
from maskgan_tf.settings import Settings, setting

BATCH_TEXTS = 256
MAX_BEST_OF = 64
USUAL_BEST_OF = 8  # With a published discriminator.
USEFUL_ACCURACY = 0.6  # Below this, a discriminator is hardly better than chance.
MAX_FILLS = 2_000
MAX_GUIDANCE = 100
MAX_INCLUDED = 10
MAX_VARIANTS = 10_000
MAX_PER_LABEL = 10_000
CHANGED_SHARE = 0.3  # The most of its words that a variant changes.
MAX_SAMPLE_LENGTH = 10_000
MIN_TEMPERATURE = 0.001
MAX_TEMPERATURE = 100
USUAL_TEMPERATURE = 0.8  # For writing with a model whose training chose none.
FEWEST_SAMPLES = 24  # Among which each word to include finds its place.
BETTER_WRITER = "distilbert/distilgpt2"  # What messages recommend for writing.
SENTENCE_TOKENS = 40  # The most in a fill of <m:sentence>.


@dataclass(frozen=True, kw_only=True)
class Sampling(Settings):
    temperature: float | None = setting(
        None, "When sampling, lower is safer and duller (auto: 1).", low=MIN_TEMPERATURE, high=MAX_TEMPERATURE
    )
    top_k: int = setting(0, "Sample among the k likeliest words; 0 for all.", low=0, high=2**31 - 1)
    top_p: float = setting(1.0, "Sample among the likeliest words with this total probability.", low=1e-6, high=1)
    seed: int | None = setting(None, "Makes sampling repeatable.", low=0, high=2**31 - 1)
    best_of: int | None = setting(
        None,
        "Let the discriminator choose each sample or sentence among this many draws, and judge variants "
        f"(auto: {USUAL_BEST_OF} with a published discriminator, unless you give a temperature or a pretrained "
        "generator fools it; otherwise 1).",
        low=1,
        high=MAX_BEST_OF,
    )
    label: str | None = setting(None, "The class to write for, if the model was trained with labels.")
    allow: tuple[str, ...] = setting((), "The only words that may be used, separated by commas.")
    ban: tuple[str, ...] = setting((), "Words that may not be used, separated by commas.")

    def some_seed(self) -> int:
        """The seed that was given, or else a new one each time."""
        return secrets.randbits(31) if self.seed is None else self.seed


@dataclass(frozen=True, kw_only=True)
class Writing(Sampling):
    temperature: float | None = setting(
        None,
        "Gives raw draws at this temperature; lower is safer and duller (auto: distinct, whole texts, at the one that "
        "training chose).",
        low=MIN_TEMPERATURE,
        high=MAX_TEMPERATURE,
    )
    include: tuple[str, ...] = setting((), "Words that every text must have, separated by commas.")
    min_length: int = setting(
        0, "Fewest words after the prompt, or tokens for a model of letters.", low=0, high=MAX_SAMPLE_LENGTH
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.include) > MAX_INCLUDED or not all(word.strip() for word in self.include):
            raise UserError(f"--include takes at most {MAX_INCLUDED} words or phrases, none of them empty.")


@dataclass(frozen=True, kw_only=True)
class Decoding(Sampling):
    num_fills: int = setting(1, "Fills for each text.", low=1, high=MAX_FILLS)
    decode: str | None = setting(
        None,
        "How to search (auto: beam; sample if temperature, top_k or top_p is set).",
        choices=("beam", "sample", "greedy"),
    )
    beam_size: int = setting(8, "How many partial fills the search keeps; at least num_fills.", low=1, high=MAX_FILLS)
    blank: str | None = setting(None, "A marker of your own for one token; ___, <m> and the rest become plain text.")
    notation: str | None = setting(
        None, "Read editors' marks for gaps as blanks, and mark what is supplied.", choices=("leiden", "eebo", "tei")
    )
    partial: bool = setting(False, "If no word fits a blank, leave its marker and fill the other blanks.")
    rerank: float = setting(0.0, "Weight of the discriminator, which tells fills from real text, in each score.", low=0)

    @property
    def method(self) -> str:
        return self.decode or ("beam" if (self.temperature or 1, self.top_k, self.top_p) == (1, 0, 1) else "sample")

    @property
    def sentences(self) -> int:
        """How many sentences are written for a `<m:sentence>`, to choose among."""
        return 2 * max(self.beam_size, self.num_fills, 4)

    @property
    def width(self) -> int:
        """How many fills of each text are worked out."""
        if self.method == "greedy":
            return 1
        if self.method == "beam" or self.rerank:
            return max(self.beam_size, self.num_fills)
        return self.num_fills


@dataclass(frozen=True, kw_only=True)
class Correcting(Settings):
    threshold: float = setting(
        0.45, "Make only the changes that are at least this likely to be right.", low=0.01, high=1
    )
    keep: str | None = setting(None, "A regular expression for what must stay as it is.")
    label: str | None = setting(None, "The class of the text, if the model was trained with labels.")


def judged_edits(variants: int) -> int:
    """How many edits of one word the model reads, to find so many variants."""
    return 8 + 2 * variants


def chosen_temperature(card: Mapping[str, Any]) -> float:
    """The temperature that training chose, if the card has one that makes sense."""
    quality = card.get("quality")
    stored = quality.get("sampling_temperature") if isinstance(quality, Mapping) else None
    is_possible = isinstance(stored, int | float) and MIN_TEMPERATURE <= stored <= MAX_TEMPERATURE
    return float(stored) if stored and is_possible else USUAL_TEMPERATURE


def record_lengths(card: Mapping[str, Any]) -> list[int]:
    """The quantiles of the training records' lengths, if the card has some that make sense."""
    stored = card.get("record_lengths")
    is_possible = isinstance(stored, list) and all(isinstance(each, int) and 0 < each < 2**31 for each in stored)
    return list(stored) if stored and is_possible else []


def is_near_chance(card: Mapping[str, Any]) -> bool:
    """Whether training found the model's published discriminator hardly better than chance."""
    stored = card.get("discriminator_accuracy")
    return isinstance(stored, int | float) and stored < USEFUL_ACCURACY
