"""A model's quality in plain sentences. Loads no TensorFlow."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

NEXT_STEPS = {
    "train_longer": "train longer, as the model was still improving. Repeat the command with a higher --mle_steps.",
    "more_time": "train longer, as the model was still improving. Repeat the command with a higher --max_minutes.",
    "add_text": "add more text of the same kind. The model has learnt what it can from this much.",
    "pretrained": (
        "start from a model that knows the language already, as this is little text to learn it from. "
        "For English, train a new run with --pretrained=distilbert/distilbert-base-uncased."
    ),
    "characters": (
        "try another tokenizer, as most words are unknown. Train a new run with --tokenizer=char for text "
        "without spaces, and otherwise with --tokenizer=wordpiece."
    ),
    "larger_vocabulary": "make room for the unknown words. Train a new run with a larger --vocab_size.",
    "train_mle": "train the mle stage (--stages=mle). Until then the model cannot read the text after a blank.",
    "fine_tune": "teach it your own text, with train --pretrained=NAME --data_path=FILE.",
}


def lines(figures: Mapping[str, Any], examples: Sequence[Mapping[str, str]] = ()) -> list[str]:
    """The figures of a summary or an evaluation. Any that are absent or damaged are left out."""
    sentences = _accuracy(figures)
    for example in examples:
        outcome = "right" if example["guess"] == example["answer"] else f"it was {example['answer']}"
        sentences.append(f"  {example['text']}  ->  {example['guess']} ({outcome})")
    if (copied := _share(figures, "copied_share")) is not None:
        sentences.append(f"Of the texts that it writes, {copied:.0%} are copied from the training text.")
    sentences += _adversarial(figures.get("adversarial"))
    if step := NEXT_STEPS.get(str(figures.get("next_step"))):
        sentences.append(f"Most worth doing next: {step}")
    return sentences


def _share(figures: object, name: str) -> float | None:
    value = figures.get(name) if isinstance(figures, Mapping) else None
    return value if isinstance(value, int | float) and 0 <= value <= 1 else None


def _accuracy(figures: Mapping[str, Any]) -> list[str]:
    first = _share(figures, "word_accuracy")
    in_five = _share(figures, "word_accuracy_in_five")
    count = figures.get("hidden_words")
    if first is None or in_five is None or not isinstance(count, int) or not 0 < count < 1e9:
        return []
    unit = figures["unit"] if figures.get("unit") in ("character", "token") else "word"
    margin = 1.96 * math.sqrt(first * (1 - first) / count + (0.98 / count) ** 2) / (1 + 1.96**2 / count)  # Wilson's.
    sentences = [
        f"The model restores a hidden {unit} {first:.0%} of the time at the first try, and {in_five:.0%} in five "
        f"({count:,} {unit}s of held-out text; give or take {max(100 * margin, 1):.0f} points)."
    ]
    if unknown := round(_share(figures, "unknown_share") or 0, 2):
        sentences.append(f"{unknown:.0%} of those {unit}s are not in its vocabulary, and count as misses.")
    counted = _share(figures, "baseline_word_accuracy")
    counted_in_five = _share(figures, "baseline_word_accuracy_in_five")
    if counted is not None and counted_in_five is not None:
        sentences.append(
            f"Simply counting which {unit}s stand next to which gets {counted:.0%} and {counted_in_five:.0%}, "
            f"so the model is {_comparison(first - counted, margin)}."
        )
    return sentences


def _comparison(lead: float, margin: float) -> str:
    if abs(lead) <= margin:
        return "about level with that"
    return "better than that" if lead > 0 else "worse than that"


def _adversarial(change: object) -> list[str]:
    if not isinstance(change, Mapping):
        return []
    accuracy = [_share(change.get(when), "word_accuracy") for when in ("before", "after")]
    variety = [_share(change.get(when), "variety") for when in ("before", "after")]
    if None in accuracy or None in variety:
        return []
    verdict = "a real change" if change.get("beyond_chance") else "which may be chance"
    return [
        f"The adversarial stage took the first try from {accuracy[0]:.1%} to {accuracy[1]:.1%}, {verdict}, and the "
        f"variety of its texts (distinct runs of three tokens) from {variety[0]:.0%} to {variety[1]:.0%}."
    ]
