"""Flag files. absl's own reader silently drops or garbles lines that people commonly write."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from maskgan_tf.data.text_files import read_lines
from maskgan_tf.errors import UserError

BUNDLED = Path(__file__).parent / "recipes"
_IN_DOUBLE_QUOTES = re.compile(r'"([^"]|"")*"')  # As in CSV, "" stands for one quote.
_IN_OTHER_QUOTES = re.compile("'[^']*'|“[^”]*”")
_TRAPS = (
    (r"\s(#|//)", "a comment needs a line of its own"),
    (r"(^|\s)--\w", "each flag needs a line of its own"),
    (r"\s\\$", "a line needs no backslash at its end"),
    (r"\$\{?[A-Za-z_]", "variables are not expanded in a flag file"),
)


def expand(arguments: Sequence[str], folder: Path = Path(), parents: tuple[Path, ...] = ()) -> Iterator[str]:
    """The arguments, with each `--flagfile` replaced by that file's flags."""
    remaining = iter(arguments)
    for argument in remaining:
        name, equals, value = argument.partition("=")
        if argument == "--":
            yield from (argument, *remaining)
        elif name in ("--flagfile", "-flagfile"):
            path = find(value if equals else next(remaining, ""), folder)
            if path.resolve() in parents:
                raise UserError(f"{path} includes itself through --flagfile.")
            yield from expand(read(path), path.parent, (*parents, path.resolve()))
        else:
            yield argument


def find(name: str, folder: Path = Path()) -> Path:
    """Looks beside the file that names it, in the working folder, then among the bundled recipes."""
    for place in (folder, Path(), BUNDLED):
        path = place / Path(name).expanduser()
        if path.exists() and not path.is_dir():
            return path
    bundled = ", ".join(sorted(path.name for path in BUNDLED.glob("*.flags")))
    raise UserError(f"There is no flag file {name!r}. The bundled ones are: {bundled}.")


def read(path: Path) -> list[str]:
    """A file's flags, each as `--name` or `--name=value`."""
    lines = enumerate(read_lines(path, cure="Save it as UTF-8."), 1)
    return [_flag(line.strip(), f"{path}, line {n}") for n, line in lines if not re.match(r"\s*(#|//|$)", line)]


def _flag(line: str, place: str) -> str:
    match = re.fullmatch(r"--?(\w[\w-]*)(?:(?:\s*=\s*|\s+)(.*))?", line)
    if not match:
        raise UserError(f"{place}: {line[:60]!r} is not a flag. Write --name=value, with two plain hyphens.")
    name, value = match.groups()
    if value is None:
        return f"--{name}"
    if _IN_DOUBLE_QUOTES.fullmatch(value):
        return f"--{name}=" + value[1:-1].replace('""', '"')
    if _IN_OTHER_QUOTES.fullmatch(value):
        return f"--{name}={value[1:-1]}"
    for trap, cure in _TRAPS:
        if re.search(trap, line[len(name) + 1 :]):
            raise UserError(f"{place}: {cure}. If the value really is {value[:60]!r}, put it in quotes.")
    return f"--{name}={value}"


def write(values: dict[str, object]) -> str:
    """The text of a flag file that `read` turns back into these values."""
    lines = []
    for name, value in values.items():
        text = ",".join(value) if isinstance(value, tuple) else str(value)
        if re.search(r"[\r\n]", text):
            raise UserError(f"--{name} holds a line break, which a flag file cannot store.")
        if not re.fullmatch(r"[\w.,/:+-]*", text) or text.startswith("--"):
            text = '"' + text.replace('"', '""') + '"'
        lines.append(f"--{name}={text}\n")
    return "".join(lines)
