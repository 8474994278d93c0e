"""Says how good a model is, on text that it was not trained on. The slower measures are left out unless you ask.

maskgan evaluate --model=runs/ptb
maskgan evaluate --model=runs/ptb --judge=runs/judge --report=report.html
"""

from collections.abc import Mapping
from typing import Any

import maskgan_tf
from maskgan_tf import files
from maskgan_tf.cli import console
from maskgan_tf.cli.flags import Flags
from maskgan_tf.evaluation import summary_text
from maskgan_tf.evaluation.options import Options
from maskgan_tf.store.loading import paths_of


def define(flags: Flags) -> None:
    flags.add_model()
    flags.add_guidance()
    flags.add_settings(Options)
    flags.add_json()
    flags.common(
        *("model", "stage", "data_path", "split", "text_field", "encoding"),
        *("samples", "per_label", "judge", "report", "seed", "json"),
    )


def run(flags: Flags) -> None:
    model = flags.required("model")
    options = flags.given_settings(Options)
    Options(**options)  # A mistake is refused before TensorFlow loads.
    files.check_outputs([files.PRINTED], [*paths_of(model), flags["data_path"]])
    console.load_tensorflow()
    results = maskgan_tf.evaluate(model, flags["stage"], flags["guidance"], **options)
    show(results, flags["json"])


def show(results: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        console.print_json(results)
        return
    for line in summary_text.lines(results, results["examples"]):
        print(console.safe(line))
    for title, rows in summary_text.tables(results):
        print(f"\n{console.safe(title)}")
        console.print_table(rows)
    if "verdict" in results:
        print(f"\n{console.safe(results['verdict']['text'])}")
