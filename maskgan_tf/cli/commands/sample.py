"""Writes new text, one sample a line.

maskgan sample --model=runs/imdb --count=5 --prompt="This film"
maskgan sample --model=runs/mine --include=card,abroad --min_length=12
maskgan sample --model=runs/mine --count=100 --unique --exclude=my.txt --keep_if=rules.py:score
"""

import logging
from collections.abc import Iterable
from pathlib import Path

from maskgan_tf.cli import console
from maskgan_tf.cli.flags import Flags
from maskgan_tf.data.settings import DataConfig
from maskgan_tf.errors import UserError
from maskgan_tf.inference import filtering
from maskgan_tf.inference.options import Writing
from maskgan_tf.objectives.function import TextFunction
from maskgan_tf.store.loading import open_model
from maskgan_tf.store.model import Model

log = logging.getLogger(__name__)

_READING = ("text_field", "format", "encoding", "sheet")


def define(flags: Flags) -> None:
    flags.add_model()
    flags.add_guidance()
    flags.add("count", int, 5, "How many samples.", low=0)
    flags.add("length", int, None, "Most tokens after the prompt (auto: the training length).", low=1)
    flags.add("prompt", str, "", "Text to go on from.")
    flags.add_settings(Writing)
    flags.add_json()
    flags.heading("Drawing until there are enough samples of the kind that you want.")
    flags.add("unique", bool, False, "Repeat no text.")
    flags.add("exclude", str, None, "A file whose texts are never given, such as the training text.")
    flags.add("keep_if", str, None, "FILE.py:NAME, a function that scores a list of texts. Keep those above zero.")
    flags.add("max_draws", int, None, "Give up after this many draws (auto: 100 a sample, at least 2,000).", low=1)
    flags.heading("How to read the file of --exclude (auto: as the model's own text was read).")
    flags.add_settings(DataConfig, _READING)


def run(flags: Flags) -> None:
    model = open_model(flags.required("model"), flags["stage"])
    sample_filter = _sample_filter(flags, model)
    console.load_tensorflow()
    from maskgan_tf.inference.infiller import FEW_CALLS, Infiller

    count = flags["count"]
    limit = (flags["max_draws"] or filtering.usual_limit(count)) if sample_filter else count
    infiller = Infiller(model, flags["guidance"], FEW_CALLS)
    draws = infiller.sample_many(limit, flags["length"], flags["prompt"], **flags.given_settings(Writing))
    if not sample_filter:
        _print(draws, flags["json"], model)
        return
    _print(sample_filter.select(draws, count), flags["json"], model)
    if sample_filter.kept < count:
        raise UserError(
            f"{sample_filter.report()} That is the limit, and fewer than --count={count}. Raise --max_draws, "
            "try another --temperature, or train towards the rule with --reward_function."
        )
    log.info("%s", sample_filter.report())


def _sample_filter(flags: Flags, model: Model) -> filtering.SampleFilter | None:
    if not flags["unique"] and not flags.given(["exclude", "keep_if"]):
        return None
    excluded = []
    if flags["exclude"] is not None:
        excluded = filtering.texts_in(Path(flags["exclude"]).expanduser(), flags.given(_READING), model.config.data)
    keep_if = None if flags["keep_if"] is None else TextFunction.of(flags["keep_if"], "--keep_if")
    return filtering.SampleFilter(model.vocabulary.lowercase, flags["unique"], excluded, keep_if)


def _print(texts: Iterable[str], as_json: bool, model: Model) -> None:
    for text in texts:
        if as_json:
            console.print_json({"text": text})
        elif "\n" in text and model.vocabulary.layout == "records":  # An empty line shows where it ends.
            for line in [*text.split("\n"), ""]:
                console.print_text(line)
        else:
            console.print_text(" ".join(filter(None, text.split("\n"))))
