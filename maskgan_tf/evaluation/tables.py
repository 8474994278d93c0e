"""The results of `bin/evaluate` as titled tables, for the terminal and the report alike."""

from collections.abc import Iterator
from typing import Any

Table = list[list[str]]

_LABELS = {
    "infill_perplexity": "infill perplexity",
    "top1_accuracy": "top-1 accuracy",
    "top5_accuracy": "top-5 accuracy",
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


def _cell(result: dict[str, Any], name: str) -> str:
    def number(value: float) -> str:
        return (
            f"{value:,}" if isinstance(value, int) else f"{value:.1%}" if name.endswith("accuracy") else f"{value:,.1f}"
        )

    if name not in result:
        return ""
    bounds = result.get("intervals", {}).get(name)
    return number(result[name]) + (f" ({number(bounds[0])} to {number(bounds[1])})" if bounds else "")


def _upright(columns: dict[str, dict[str, Any]]) -> Table:
    names = [name for name in _LABELS if any(name in result for result in columns.values())]
    return [["", *columns], *([_LABELS[name], *(_cell(result, name) for result in columns.values())] for name in names)]


def tables(results: dict[str, Any]) -> Iterator[tuple[str, Table]]:
    hidden = (
        "everything"
        if results["mask_strategy"] == "all"
        else f"{1 - results['is_present_rate']:.0%} ({results['mask_strategy']})"
    )
    title = f"Infilling: {results['split']}, windows of {results['sequence_length']}, {hidden} hidden; 95% intervals"
    yield title, _upright({results["model"]: results})
    if "grid" in results:
        names = ["infill_perplexity", "top1_accuracy", "top5_accuracy", "blanks"]
        rows = [
            [r["mask_strategy"], f"{1 - r['is_present_rate']:.0%}", *(_cell(r, n) for n in names)]
            for r in results["grid"]
        ]
        yield ("By layout and rate", [["layout", "hidden", *(_LABELS[name] for name in names)], *rows])
    if "infill_bleu" in results:
        yield "Infill BLEU", _upright({results["model"]: results["infill_bleu"]})
    if "samples" in results:
        yield (
            f"Samples at temperature {results['temperature']:g}",
            _upright({results["model"]: results["samples"], "real text": results["real"]}),
        )
    if "curves" in results:
        names = ["judge_perplexity", "unique_3grams", "unique_4grams", "self_bleu"]
        rows = [
            [model, f"{p['temperature']:g}", *(_cell(p, n) for n in names)]
            for model, curve in results["curves"].items()
            for p in curve
        ]
        yield (
            f"Temperature sweep, {results['samples']['count']:,} samples a point",
            [["model", "temperature", *(_LABELS[n] for n in names)], *rows],
        )
