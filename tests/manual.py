"""Reads the examples of a page of the manual, and makes the files that they name."""

import csv
import re
import shutil
import subprocess

from tests import helpers, tiny_bert
from tests.models.test_causal_lm import write_gpt2

PROGRAM = "_program"

_BLOCK = re.compile(r"(?ms)^```(sh|console|python)\n(.*?)^```")
_PROGRAM_WITH_PATH = re.compile(r"(?m)(?<!\S)(?:\.venv/)?bin/\w+")
# With no PATH, the shell expands each command and writes it down, and runs none.
_RECORDER = r"""
exec 3>&1 >/dev/null
PATH=/nonexistent
command_not_found_handle() { printf '%s\0' "$@" $'\n' >&3; }
"""


def examples(page, scratch):
    """Each command as a list of words, in order. A program is `[PROGRAM, its source]`."""
    script = []
    programs = []
    for language, code in _BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            script.append(f"{PROGRAM} {len(programs)}")
            programs.append(code)
        else:
            script += [code] if language == "sh" else re.findall(r"(?m)^\$ (.*)", code)
    script = "\n".join(script)
    stubs = [f'{name}() {{ command_not_found_handle {name} "$@"; }}' for name in _PROGRAM_WITH_PATH.findall(script)]
    whole = "\n".join(["set -eu", _RECORDER, *stubs, script])
    recorded = subprocess.run(["bash", "-c", whole], cwd=scratch, check=True, stdout=subprocess.PIPE, text=True).stdout
    commands = [each.split("\0") for each in recorded.split("\0\n\0")[:-1]]
    return [[PROGRAM, programs[int(each[1])]] if each[0] == PROGRAM else each for each in commands]


def write_published_models(folder):
    """A folder stands in for the hub's model of the same name."""
    tiny_bert.write(folder / "distilbert/distilbert-base-uncased", [*tiny_bert.PIECES, "signed"])
    tiny_bert.write(folder / "answerdotai/ModernBERT-base")
    tiny_bert.write_tagger(folder / "dslim/bert-base-NER-uncased")
    (folder / "distilbert/distilgpt2").mkdir()
    write_gpt2(folder / "distilbert/distilgpt2")


def write_texts(folder, names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("\n\n".join([*helpers.reviews(40), *(f"The truth {n}." for n in range(5))]) + "\n")


def write_users_files(folder):
    """What the manual takes a reader to have."""
    texts = ["my", "small", "other", "sonnets", "questions", "banking77", "page", "transcribed", "lines", "pages/1"]
    write_texts(folder, [*(f"{name}.txt" for name in texts), "sonnets/train.txt", "README.md"])
    (folder / "words.txt").write_text("plot\n")
    (folder / "page.xml").write_text(
        '<alto><TextLine><String CONTENT="The"/><String CONTENT="pl0t"/></TextLine></alto>'
    )
    rows = [(text, helpers.mood_of(text), helpers.mood_of(text), n) for n, text in enumerate(helpers.reviews(60))]
    for name in ("tickets.csv", "questions.csv"):
        with (folder / name).open("w", newline="") as file:
            csv.writer(file).writerows([("text", "label", "intent", "customer"), *rows])
    shutil.copytree(helpers.ROOT / "tests/compat/reference/luong_shared", folder / "old/train")
    (folder / "ptb").mkdir()
    words = ["<unk>", *(f"w{n}" for n in range(48))]  # With the line end, the 50 ids of that checkpoint.
    for split in ("train", "valid", "test"):
        (folder / f"ptb/ptb.{split}.txt").write_text(f" {' '.join(words)} \n" * 8)
