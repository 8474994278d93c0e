"""`correct --truth`: the word errors before and after, against a person's transcription."""

import collections
from collections.abc import Mapping
from pathlib import Path

from maskgan_tf.cli.rewriting import names_in
from maskgan_tf.data import tables
from maskgan_tf.data.rewriting import TextFile
from maskgan_tf.errors import UserError
from maskgan_tf.inference.correction.scoring import word_errors
from maskgan_tf.inference.results import Correction
from maskgan_tf.inference.work import counted
from maskgan_tf.text import prose

_THRESHOLDS = [tenths / 10 for tenths in range(2, 10)]
_MOST_ERRORS = 0.75  # For each word. With more, it is another text.
_FEW_ERRORS = 50


class Truth:
    """The transcription of some of the input's files. It may have another format, and other line breaks."""

    def __init__(self, path: Path, inputs: Mapping[str, TextFile]) -> None:
        self._texts = {name: _transcription(file, inputs[name]) for name, file in _paired(path, inputs).items()}
        self._corrections: dict[str, list[Correction]] = collections.defaultdict(list)
        self._words = sum(len(prose.words(text)) for text in self._texts.values())
        self._before = sum(word_errors(_text_of(inputs[name]), text) for name, text in self._texts.items())
        if not self._words or self._before > _MOST_ERRORS * self._words:
            raise UserError(
                f"{path} does not look like a transcription of the input, as {self._before:,} words differ and it has "
                f"{self._words:,}. It must hold all of the same text."
            )

    @staticmethod
    def files(path: Path) -> dict[str, Path]:
        """By their names."""
        if not path.exists():
            raise UserError(f"There is no file or folder {path}, which --truth names.")
        return {name: path / name for name in names_in(path)} if path.is_dir() else {path.name: path}

    def add(self, name: str, correction: Correction) -> None:
        if name in self._texts:
            self._corrections[name].append(correction)

    def report(self, threshold: float) -> list[str]:
        errors = {each: self._errors(each) for each in (threshold, *_THRESHOLDS)}
        best = min(errors, key=lambda each: (errors[each], abs(each - threshold)))
        files = f" in {counted(len(self._texts), 'file')}" if "" not in self._texts else ""
        lines = [
            f"The transcription has {counted(self._words, 'word')}{files}. "
            f"Word errors: {self._before:,} before, and {errors[threshold]:,} after{self._gain(errors[threshold])}."
        ]
        if min(errors.values()) >= self._before:
            lines.append("No threshold leaves fewer errors than the text had.")
        elif best == threshold:
            lines.append(f"No threshold does better than this one, --threshold={threshold:g}.")
        else:
            lines.append(
                f"The best would have been --threshold={best:g}, with {errors[best]:,}{self._gain(errors[best])}."
            )
        if 0 < self._before < _FEW_ERRORS:
            lines.append("So few errors give only a rough figure.")
        return lines

    def _gain(self, after: int) -> str:
        share = abs(1 - after / self._before) if self._before else 0
        return f", which is {share:.0%} {'fewer' if after < self._before else 'more'}" if share else ""

    def _errors(self, threshold: float) -> int:
        def text_at_threshold(correction: Correction) -> str:
            changes = [each for each in correction.changes + correction.doubts if each.probability >= threshold]
            return Correction.of(correction.input, sorted(changes, key=lambda change: change.start)).text

        return sum(
            word_errors("\n".join(map(text_at_threshold, self._corrections[name])), truth)
            for name, truth in self._texts.items()
        )


def _paired(path: Path, inputs: Mapping[str, TextFile]) -> dict[str, Path]:
    """Files of two folders belong together if their names agree, or agree up to the first full stop."""
    if "" in inputs and not path.is_dir():
        return {"": path}
    by_stem = collections.defaultdict(list)
    for name, file in inputs.items():
        by_stem[_stem(name or file.path.name)].append(name)
    found: dict[str, Path] = {}
    for name, truth in Truth.files(path).items():
        matches = [name] if name in inputs else by_stem[_stem(name)]
        if len(matches) > 1 or found.keys() & matches:
            raise UserError(
                f"It is not clear which input {truth} belongs to. Give each transcription its input's name."
            )
        found.update(dict.fromkeys(matches, truth))
    if not found:
        raise UserError(f"No file of {path} has the name of an input. Give each transcription its input's name.")
    return found


def _stem(name: str) -> str:
    return Path(name).with_name(Path(name).name.partition(".")[0]).as_posix().casefold()


def _transcription(path: Path, given: TextFile) -> str:
    """A table's column is `right` if it has one, and otherwise that of the input."""
    reading = {key: value for key, value in given.reading.items() if key == "encoding"}
    if not tables.is_table(path):
        return _text_of(TextFile(path, reading))
    try:
        return _text_of(TextFile(path, reading | {"text_field": "right"}))
    except UserError:
        return _text_of(TextFile(path, reading | {"text_field": given.reading.get("text_field")}))


def _text_of(file: TextFile) -> str:
    return "\n".join(placed.passage.text for placed in file.texts())
