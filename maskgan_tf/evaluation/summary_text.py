"""A model's quality in plain sentences, and the results of `evaluate` as titled tables. Loads no TensorFlow."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

FEWEST_WORDS_TO_COMPARE = 200

NEXT_STEPS = {
    "train_longer": "train longer, as the model was still improving. Repeat the command with a higher --mle_steps.",
    "more_time": "train longer, as the model was still improving. Repeat the command with a higher --max_minutes.",
    "add_text": "add more text of the same kind. The model has learnt what it can from this much.",
    "pretrained": (
        "start from a model that knows the language already, as this is little text to learn it from. "
        "Train a new run with --pretrained=answerdotai/ModernBERT-base for English, FacebookAI/xlm-roberta-base for "
        "other languages, or distilbert/distilgpt2 if it is to write."
    ),
    "characters": (
        "try another tokenizer, as most words are unknown. Train a new run with --tokenizer=char for text "
        "without spaces, and otherwise with --tokenizer=wordpiece."
    ),
    "larger_vocabulary": "make room for the unknown words. Train a new run with a larger --vocab_size.",
    "train_mle": "train the mle stage (--stages=mle). Until then the model cannot read the text after a blank.",
    "fine_tune": "teach it your own text, with train --pretrained=NAME --data_path=FILE.",
}


def lines(quality: Mapping[str, Any], examples: Sequence[Mapping[str, str]] = ()) -> list[str]:
    """Describes a summary or an evaluation. Metrics that are absent or damaged are left out."""
    sentences = _accuracy(quality)
    for example in examples:
        outcome = "right" if example["guess"] == example["answer"] else f"it was {example['answer']}"
        sentences.append(f"  {example['text']}  ->  {example['guess']} ({outcome})")
    sentences += _copying(quality)
    sentences += _adversarial(quality.get("adversarial"))
    if step := NEXT_STEPS.get(str(quality.get("next_step"))):
        sentences.append(f"Most worth doing next: {step}")
    return sentences


def _share(quality: object, name: str) -> float | None:
    value = quality.get(name) if isinstance(quality, Mapping) else None
    return value if isinstance(value, int | float) and 0 <= value <= 1 else None


def _accuracy(quality: Mapping[str, Any]) -> list[str]:
    first = _share(quality, "word_accuracy")
    in_five = _share(quality, "word_accuracy_in_five")
    count = quality.get("hidden_words")
    if first is None or in_five is None or not isinstance(count, int) or not 0 < count < 1e9:
        return []
    unit = quality["unit"] if quality.get("unit") in ("character", "token") else "word"
    margin = 1.96 * math.sqrt(first * (1 - first) / count + (0.98 / count) ** 2) / (1 + 1.96**2 / count)  # Wilson's.
    sentences = [
        f"The model restores a hidden {unit} {first:.0%} of the time at the first try, and {in_five:.0%} in five "
        f"({count:,} {unit}s of held-out text; give or take {max(100 * margin, 1):.0f} points)."
    ]
    if unknown := round(_share(quality, "unknown_share") or 0, 2):
        are = "take several tokens" if quality.get("in_pieces") else "are not in its vocabulary"
        sentences.append(f"{unknown:.0%} of those {unit}s {are}, and count as misses.")
    counted = _share(quality, "baseline_word_accuracy")
    counted_in_five = _share(quality, "baseline_word_accuracy_in_five")
    if count < FEWEST_WORDS_TO_COMPARE:
        sentences.append(f"That is too few {unit}s to compare the model with anything else.")
    elif counted is not None and counted_in_five is not None:
        sentences.append(
            f"Simply counting which {unit}s stand next to which gets {counted:.0%} and {counted_in_five:.0%}, "
            f"so the model is {_comparison(first - counted, margin)}."
        )
    return sentences


def _copying(quality: Mapping[str, Any]) -> list[str]:
    """A card from an earlier release has only the share at temperature 1, which alone would mislead."""
    copied = _share(quality, "copied_share")
    temperature = _share(quality, "sampling_temperature")
    if copied is None or temperature is None:
        return []
    sentences = [f"It writes at temperature {temperature:g}, where {copied:.0%} of its texts copy the training text."]
    if (chosen := _share(quality, "chosen_copied_share")) is not None:
        sentences.append(f"Of the texts that its discriminator chooses, {chosen:.0%} are copies.")
    worst = quality.get("most_copied_label")
    if share := _share(worst, "share"):
        label = quality["most_copied_label"].get("label")
        sentences.append(f"It copies most with the label {label}: {share:.0%} of those texts.")
    elif quality.get("has_labels") and worst is None:
        sentences.append("Texts with a label may be copies far more often. Run evaluate to measure that.")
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


Table = list[list[str]]

_LABELS = {
    "infill_perplexity": "infill perplexity",
    "top1_accuracy": "tokens right at the first try",
    "top5_accuracy": "tokens right in five",
    "blanks": "blanks",
    "lm_perplexity": "language-model perplexity",
    "bleu": "BLEU, filled greedily",
    "bleu_left_empty": "BLEU, blanks left empty",
    "windows": "windows",
    "count": "texts",
    "mean_length": "mean length in tokens",
    "judge_perplexity": "perplexity under the judge",
    "reverse_perplexity": "reverse LM perplexity",
    "reverse_samples": "samples that it was trained on",
    **{f"unique_{n}grams": f"unique {n}-grams, %" for n in (2, 3, 4)},
    "self_bleu": "self-BLEU-4",
    **{f"matched_{n}grams": f"{n}-grams matched in the split, %" for n in (2, 3, 4)},
    "copied_8grams": "8-grams copied from training, %",
    "copies": "copies of a training record",
    "long_copies": "of those, with 8 words or more",
    "near_copies": "copies and near copies",
    "median_similarity": "words as in the nearest record, median %",
    "high_similarity": "the same, 95th percentile",
    "learnt_rows": "rows that it learnt from",
    "tested_rows": "real rows that it was tested on",
    "classifier_accuracy": "accuracy",
}


def tables(results: Mapping[str, Any]) -> Iterator[tuple[str, Table]]:
    model = results["model"]
    hidden = f"{1 - results['is_present_rate']:.0%} ({results['mask_strategy']})"
    if results["mask_strategy"] == "all":
        hidden = "all"
    title = f"Every token, marks and markers too: {results['split']}, windows of {results['sequence_length']}"
    yield f"{title}, {hidden} hidden; 95% intervals", _upright({model: results})
    if "grid" in results:
        yield "By layout and rate", _grid(results["grid"])
    if "infill_bleu" in results:
        yield "Infill BLEU", _upright({model: results["infill_bleu"]})
    if "samples" in results:
        columns = {model: results["samples"], "real text": results["real"]}
        yield f"Samples at temperature {results['temperature']:g}", _upright(columns)
    if "curves" in results:
        yield f"Temperature sweep, {results['samples']['count']:,} samples a point", _sweep(results["curves"])
    if report := results.get("handing_on"):
        yield "Before training", _anonymizing(report)
        title = "Nearness to the training records (a near copy has 80% of one's words, or 8 in a row)"
        yield title, _upright(report["nearness"])
        if "classifier" in report:
            yield "A classifier (TF-IDF, logistic regression) that learnt from each", _upright(report["classifier"])


def _anonymizing(report: Mapping[str, Any]) -> Table:
    return [
        ["", "this is no formal guarantee of privacy"],
        ["details replaced", report["anonymized"] or "none, as it was trained without --anonymize"],
        ["rare words counted by", "people" if report["counts_people"] else "records, as it had no --person_field"],
    ]


def _upright(columns: Mapping[str, Mapping[str, Any]]) -> Table:
    """A row for each measure that any of the columns has."""
    table = [["", *columns]]
    for name, label in _LABELS.items():
        if any(name in result for result in columns.values()):
            table.append([label, *(_cell(result, name) for result in columns.values())])
    return table


def _grid(results: list[Mapping[str, Any]]) -> Table:
    names = ["infill_perplexity", "top1_accuracy", "top5_accuracy", "blanks"]
    table = [["layout", "hidden", *(_LABELS[name] for name in names)]]
    for result in results:
        hidden = f"{1 - result['is_present_rate']:.0%}"
        table.append([result["mask_strategy"], hidden, *(_cell(result, name) for name in names)])
    return table


def _sweep(curves: Mapping[str, list[Mapping[str, Any]]]) -> Table:
    names = ["judge_perplexity", "unique_3grams", "unique_4grams", "self_bleu"]
    table = [["model", "temperature", *(_LABELS[name] for name in names)]]
    for model, curve in curves.items():
        table += [[model, f"{point['temperature']:g}", *(_cell(point, name) for name in names)] for point in curve]
    return table


def _cell(result: Mapping[str, Any], name: str) -> str:
    if name not in result:
        return ""
    cell = _number(result[name], name)
    if bounds := result.get("intervals", {}).get(name):
        cell += f" ({_number(bounds[0], name)} to {_number(bounds[1], name)})"
    return cell


def _number(value: float, name: str) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:.1%}" if name.endswith("accuracy") else f"{value:,.1f}"
