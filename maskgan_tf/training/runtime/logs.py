"""A stage's logs: the progress bar, `metrics.jsonl` and TensorBoard."""

import collections
import contextlib
import json
import logging
import re
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorboard.plugins.hparams import summary_v2 as hparams

from maskgan_tf import files
from maskgan_tf.config import Config
from maskgan_tf.data.batching import Batch
from maskgan_tf.decoding.rollout import Rollout
from maskgan_tf.progress import bar
from maskgan_tf.store.run import Run
from maskgan_tf.text.vocabulary import Vocabulary
from maskgan_tf.training.discriminator_checks import JudgedTexts
from maskgan_tf.training.validation import Examples

log = logging.getLogger(__name__)

_BAR_FORMAT = "{desc} {percentage:3.0f}%|{bar}|{postfix}"
_SECONDS_BETWEEN_LINES = 30
_SHOWN_TEXTS = 6
_LARGEST = 1e38  # What float32 holds. The test against it also leaves out NaN.
_GROUPS = {
    "your_reward": ("samples_", "fills_", "function_"),
    "validation": ("valid_", "unique_"),
    "discriminator": ("dis_",),
    "critic": ("critic_explained", "critic_loss"),
    "reinforce": ("reward", "return", "baseline", "advantage", "entropy", "gen_loss"),
    "gradients": ("generator_", "discriminator_", "critic_gradient"),
}


class RunningMeans:
    """Means over the steps since the last log entry."""

    def __init__(self) -> None:
        self._values: dict[str, list[float]] = collections.defaultdict(list)

    def add(self, values: dict[str, float], seconds: float) -> None:
        for name, value in (values | {"seconds": seconds}).items():
            self._values[name].append(value)

    def take(self) -> dict[str, float]:
        means = {name: sum(values) / len(values) for name, values in self._values.items()}
        means["sequence_length"] = self._values["sequence_length"][-1]
        means["tokens_per_second"] = means.pop("tokens") / means.pop("seconds")
        self._values.clear()
        return means


class ProgressBar:
    """A stage's progress. Where there is no terminal, it logs a line now and then."""

    def __init__(self, title: str, shown: bool) -> None:
        self._title = title
        self._shown = shown
        self._bar = bar(shown=shown, desc=title, total=1.0, bar_format=_BAR_FORMAT, dynamic_ncols=True, miniters=0)
        self._first: tuple[float, float] | None = None  # The time and the progress after the first step.
        self._next_line_at = time.monotonic() + _SECONDS_BETWEEN_LINES

    def advance(self, step: int, progress: float) -> None:
        now = time.monotonic()
        self._first = self._first or (now, progress)
        spent = now - self._first[0]
        gained = progress - self._first[1]
        if gained <= 0:
            return
        left = f"about {in_words(spent * (1 - progress) / gained)} left"
        if not self._bar.disable:
            self._bar.set_postfix_str(left, refresh=False)
            self._bar.update(progress - self._bar.n)
        elif self._shown and now >= self._next_line_at:
            log.info("%s: step %s. This stage is %.0f%% done, with %s.", self._title, f"{step:,}", 100 * progress, left)
            self._next_line_at = now + max(_SECONDS_BETWEEN_LINES, spent / 10)

    def close(self) -> None:
        self._bar.close()


def in_words(seconds: float) -> str:
    """As roughly as an estimate deserves."""
    if seconds < 90:
        return f"{max(5 * round(seconds / 5), 5)} seconds"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} minutes"
    return f"{seconds / 3600:.1f} hours"


def tag_of(name: str) -> str:
    group = next((group for group, prefixes in _GROUPS.items() if name.startswith(prefixes)), "train")
    return f"{group}/{name}"


def literal(text: str) -> str:
    """Text that TensorBoard's Markdown shows as it is."""
    return re.sub(r"[^\w ]|_", lambda match: f"&#{ord(match[0])};", text)


def write_hparams(values: dict[str, object], folder: Path) -> None:
    """TensorBoard merges all rows with one trial id, so the id is the events' folder."""
    plain = {name: value if isinstance(value, int | float | str) else str(value) for name, value in values.items()}
    hparams.hparams(plain, trial_id=str(folder.resolve()))


class MetricsWriter:
    """Writes to `metrics.jsonl` and TensorBoard."""

    def __init__(self, run: Run, stage: str, config: Config, vocabulary: Vocabulary, resumed_at: int | None) -> None:
        """Drops whatever the stage logged after the step that it resumes from."""
        self._stage = stage
        self._vocabulary = vocabulary
        self._metrics = run.path / "metrics.jsonl"
        self._folder = files.private_folder(run.path / "tensorboard" / stage)
        last = -1 if resumed_at is None else resumed_at
        kept = [entry for entry in run.metrics() if entry["stage"] != stage or entry["step"] <= last]
        files.write_text(self._metrics, "".join(json.dumps(entry) + "\n" for entry in kept))
        self._drop_events_after(last)
        with self._disk_errors():
            self._writer = tf.summary.create_file_writer(str(self._folder))
            if resumed_at is None:
                with self._writer.as_default():
                    write_hparams(config.values() | {"stage": stage}, self._folder)
        for path in self._folder.glob("events.*"):  # They hold held-out text, also when copied elsewhere.
            with contextlib.suppress(PermissionError):
                path.chmod(0o600)

    @contextlib.contextmanager
    def _disk_errors(self) -> Iterator[None]:
        try:
            yield
        except tf.errors.OpError as error:
            raise OSError(None, "the log could not be written; the disk may be full", str(self._folder)) from error

    def _drop_events_after(self, last: int) -> None:
        for path in self._folder.glob("events.out.tfevents.*"):
            records = []
            with contextlib.suppress(tf.errors.DataLossError):  # A crash can cut the last record short.
                for record in tf.data.TFRecordDataset(str(path)).as_numpy_iterator():
                    records.append(record)
            scratch = path.with_name(".events.partial")
            with self._disk_errors(), tf.io.TFRecordWriter(str(scratch)) as writer:
                for record in records:
                    if tf.compat.v1.Event.FromString(record).step <= last:
                        writer.write(record)
            scratch.replace(path)

    def scalars(self, step: int, values: dict[str, float]) -> None:
        finite = {name: float(f"{value:.7g}") for name, value in values.items() if abs(value) < _LARGEST}
        with self._metrics.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"stage": self._stage, "step": step} | finite) + "\n")
        with self._disk_errors(), self._writer.as_default(step):
            for name, value in finite.items():
                tf.summary.scalar(tag_of(name), value)
            self._writer.flush()

    def examples(self, step: int, examples: Examples) -> None:
        with self._disk_errors(), self._writer.as_default(step):
            tf.summary.text("samples", _fills_table(examples.batch, examples.fake, self._vocabulary))
            if examples.signal is not None:
                tf.summary.text("rewards_by_token", _rewards_table(examples, self._vocabulary))
            self._writer.flush()

    def judged_texts(self, step: int, texts: JudgedTexts) -> None:
        table = _fills_table(texts.batch, texts.fake, self._vocabulary)
        verdicts = ["**Looks real**", *(f"{chance:.0%}" for chance in texts.looks_real)]
        with self._disk_errors(), self._writer.as_default(step):
            tf.summary.text("judged_samples", [[verdict, *row] for verdict, row in zip(verdicts, table, strict=False)])

    def close(self) -> None:
        with contextlib.suppress(tf.errors.OpError):
            self._writer.close()


def _fills_table(batch: Batch, fake: Rollout, vocabulary: Vocabulary) -> list[list[str]]:
    joiner = " " if vocabulary.spaced else "&#8203;"  # A place to break the line.
    table = [["**Filled (fills in bold)**", "**Real**"]]
    for row in range(min(len(batch.given), _SHOWN_TEXTS)):
        filled = []
        for at in np.flatnonzero(batch.given[row] | fake.chosen[row]):
            token = literal(vocabulary.tokens[fake.tokens[row, at]])
            filled.append(f"**[{token}]**" if fake.chosen[row, at] else token)
        real = [
            literal(vocabulary.tokens[token]) for token in batch.targets[row][batch.given[row] | batch.missing[row]]
        ]
        table.append([joiner.join(filled), joiner.join(real)])
    return table


def _rewards_table(examples: Examples, vocabulary: Vocabulary) -> list[list[str]]:
    """For the first text that has both fills and context. D is the discriminator's probability that a token is real."""
    batch, fake, signal = examples
    assert signal is not None
    row = int(np.argmax(fake.chosen.any(axis=1) & batch.given.any(axis=1)))
    looks_real = tf.sigmoid(signal.logits)
    numbers = np.stack([looks_real, *signal[1:]], axis=2)[row]  # [T, 5]
    table = [[f"**{name}**" for name in ("token", "D", "reward", "return", "baseline", "advantage")]]
    for at in np.flatnonzero(batch.given[row] | fake.chosen[row]):
        cells = [f"{number:.3f}" if fake.chosen[row, at] else "" for number in numbers[at]]
        table.append([literal(vocabulary.tokens[fake.tokens[row, at]]), *cells])
    return table
