"""What holds for every format."""

import difflib
import itertools
import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskgan_tf import UserError
from maskgan_tf.data.rewriting import TextFile
from maskgan_tf.documents import readers
from maskgan_tf.documents.passage import Edit, rewritten
from tests import helpers
from tests.documents import samples

WORDS = ["the", "prisoner", "café", "a", "😀", "it's", "R&D", "Ωμέγα", "said,", "no"]
NEW_TEXTS = ["the", "x", "two words", "é😀", "a&b", "it's", 'say "so"', "*a*", "a,b;c", ""]
lines = st.lists(st.lists(st.sampled_from(WORDS), min_size=1, max_size=5), min_size=1, max_size=3)
# Where an edit starts, how many words it takes, and its new text.
choices = st.lists(st.tuples(st.integers(0, 14), st.integers(1, 2), st.sampled_from([*NEW_TEXTS, None])), max_size=4)
every_format = pytest.mark.parametrize("name", samples.FILES)


def edits_of(text, chosen):
    """They replace whole words. None stands for taking the spaces out, and "" takes a space along."""
    words = [match.span() for match in re.finditer(r"\S+", text)]
    edits = []
    for first, count, new in sorted(chosen, key=lambda each: each[0]):
        if first < len(words) and (not edits or words[first][0] > edits[-1].end):
            start, end = words[first][0], words[min(first + count, len(words)) - 1][1]
            end += new == "" and text[end : end + 1] == " "
            edits.append(Edit(start, end, text[start:end].replace(" ", "") if new is None else new))
    return edits


@every_format
@given(lines)
def test_the_words_are_read_and_no_edits_give_the_same_bytes(tmp_path_factory, name, words):
    source = samples.FILES[name](words)
    file = samples.opened(tmp_path_factory.getbasetemp(), name, source)
    assert samples.texts_of(file) == [samples.one_text(words)]
    assert samples.edited(file, lambda passage: []) == source


@every_format
@given(lines, choices)
def test_the_result_parses_and_reads_back_as_the_edited_text(tmp_path_factory, name, words, chosen):
    folder = tmp_path_factory.getbasetemp()
    file = samples.opened(folder, name, samples.FILES[name](words))
    (placed,) = file.texts()
    edits = placed.passage.writable(edits_of(placed.passage.text, chosen))
    got = samples.texts_of(samples.opened(folder, name, samples.edited(file, lambda passage: edits)))
    want = rewritten(placed.passage.text, edits)
    assert [line.split() for line in "".join(got).split("\n")] == [line.split() for line in want.split("\n")]


@pytest.mark.parametrize("name", sorted(samples.FILES.keys() - {"a.page.xml"}))
@given(lines, st.integers(0, 14), st.sampled_from(["x", "quiz", "ж"]))
def test_an_edit_changes_only_its_span(tmp_path_factory, name, words, first, new):
    """PAGE has each word three times, and a test of its own."""
    source = samples.FILES[name](words)
    file = samples.opened(tmp_path_factory.getbasetemp(), name, source)
    (placed,) = file.texts()
    text = placed.passage.text
    for edit in placed.passage.writable(edits_of(text, [(first, 1, new)])):
        # Changing the word's first and last letters shows where the source has them.
        marks = [Edit(edit.start, edit.start, "Q"), Edit(edit.end, edit.end, "Q")]
        if placed.passage.writable(marks) == marks:
            before, _, after = samples.edited(file, lambda passage, marks=marks: marks).split("Q")
            result = samples.edited(file, lambda passage, edit=edit: [edit])
            assert result.startswith(before)
            assert result.endswith(after)
            assert [each for each in result if each in "<>*"] == [each for each in source if each in "<>*"]


@pytest.mark.parametrize("kind", readers.READERS)
@given(
    st.lists(st.sampled_from([*"<>&;*_`[]()!-#\\\n \"'=/é", "<p>", "</p>", "-->", "<!--", "1:00 --> ", "a", "<TEI>"]))
)
def test_any_source_is_read_or_refused_with_a_line(kind, parts):
    source = "".join(parts)
    try:
        passages = readers.read(source, kind, "a")
    except UserError as error:
        assert str(error).startswith("a, line ")  # noqa: PT017
    else:
        for passage in passages:
            assert len(passage.text) == len(passage.starts) == len(passage.ends) == len(passage.flags)
            assert all(a <= b for a, b in itertools.pairwise([0, *passage.starts, len(source)]))


@helpers.needs_shared
@pytest.mark.parametrize("path", sorted((helpers.SHARED / "data/documents").glob("*")), ids=lambda path: path.name)
def test_real_files_come_back_whole_and_take_an_edit_in_every_passage(tmp_path, path):
    file = TextFile(path, {})
    assert samples.edited(file, lambda passage: []).encode() == path.read_bytes()
    wanted = []

    def split_and_join(passage):
        edits = passage.writable(edits_of(passage.text, [(1, 1, "two words"), (4, 2, None), (8, 1, "")]))
        wanted.append(rewritten(passage.text, edits).split())
        return edits

    got = samples.texts_of(samples.opened(tmp_path, path.name, samples.edited(file, split_and_join)))
    differences = difflib.ndiff(*(list(itertools.chain(*each)) for each in (wanted, map(str.split, got))))
    assert [line for line in differences if not line.startswith(" ")] == []
    assert any("two" in each for each in wanted)


def test_the_layer_needs_no_tensorflow():
    code = "import sys, maskgan_tf.data.rewriting; sys.exit('tensorflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=helpers.ROOT).returncode == 0
