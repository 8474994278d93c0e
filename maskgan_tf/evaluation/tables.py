"""The results of `evaluate` as titled tables, for the terminal and the report alike."""

from collections.abc import Iterator, Mapping
from typing import Any

Table = list[list[str]]
Result = Mapping[str, Any]  # JSON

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
}


def tables(results: Result) -> Iterator[tuple[str, Table]]:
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


def _upright(columns: Mapping[str, Result]) -> Table:
    """A row for each measure that any of the columns has."""
    table = [["", *columns]]
    for name, label in _LABELS.items():
        if any(name in result for result in columns.values()):
            table.append([label, *(_cell(result, name) for result in columns.values())])
    return table


def _grid(results: list[Result]) -> Table:
    names = ["infill_perplexity", "top1_accuracy", "top5_accuracy", "blanks"]
    table = [["layout", "hidden", *(_LABELS[name] for name in names)]]
    for result in results:
        hidden = f"{1 - result['is_present_rate']:.0%}"
        table.append([result["mask_strategy"], hidden, *(_cell(result, name) for name in names)])
    return table


def _sweep(curves: Mapping[str, list[Result]]) -> Table:
    names = ["judge_perplexity", "unique_3grams", "unique_4grams", "self_bleu"]
    table = [["model", "temperature", *(_LABELS[name] for name in names)]]
    for model, curve in curves.items():
        table += [[model, f"{point['temperature']:g}", *(_cell(point, name) for name in names)] for point in curve]
    return table


def _cell(result: Result, name: str) -> str:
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
