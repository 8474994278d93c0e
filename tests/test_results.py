"""The harness of `make results`. Its tables take hours, so a toy one stands in for them."""

import shutil
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import cloze, harness, pages, runner
from benchmarks.corpora import Corpora, MissingError

ROWS = [{"Job": "a", "Seconds": "1.5"}, {"Job": "b", "Note": "c"}]
MARKDOWN = "| Job | Seconds | Note |\n|---|---|---|\n| a | 1.5 |  |\n| b |  | c |\n"


@pytest.fixture
def work(tmp_path):
    return harness.Work(tmp_path / "work", Corpora(tmp_path / "corpora"), sys.executable)


def test_the_manual_has_a_place_for_each_table_and_the_readme_repeats_some():
    runner.register_tables()
    in_results = pages.blocks(pages.RESULTS)
    assert in_results.keys() == harness.TABLES.keys()
    repeated = pages.blocks(pages.README)
    assert repeated
    assert [name for name, text in repeated.items() if not in_results[name].startswith(text)] == []


def test_it_lists_the_tables_with_their_minutes_and_refuses_an_unknown_one(capsys):
    runner.main(["speed"])
    assert capsys.readouterr().out.split()[:3] == ["speed", str(harness.TABLES["speed"].minutes), "minutes"]
    with pytest.raises(SystemExit):
        runner.main(["sped"])
    assert "There is no table sped" in capsys.readouterr().err


def test_a_measured_table_is_written_with_its_method_and_origin_and_is_not_measured_again(work, tmp_path, monkeypatch):
    for name in ("RESULTS", "README"):
        monkeypatch.setattr(pages, name, tmp_path / f"{name}.md")
        (tmp_path / f"{name}.md").write_text("Before.\n<!-- table:toy -->\nOld.\n<!-- end -->\nAfter.\n")

    def toy(_):
        """Its method."""
        return ROWS

    monkeypatch.setitem(harness.TABLES, "toy", harness.Table(toy, minutes=1))
    runner.measure("toy", work, "abc1234")
    assert runner.run(["toy"], work, "later") == []  # A new process would not know the table, and would fail.
    results = " ".join(pages.RESULTS.read_text().split())
    assert (
        f"{' '.join(MARKDOWN.split())} Its method. *Commit abc1234; {runner.machine()}.* <!-- end --> After." in results
    )
    assert pages.README.read_text() == f"Before.\n<!-- table:toy -->\n{MARKDOWN}\n<!-- end -->\nAfter.\n"


def test_a_step_is_taken_again_only_if_it_failed(work):
    with pytest.raises(ZeroDivisionError):
        work.once("step", lambda: 1 / 0)
    assert work.once("step", lambda: (1, 2)) == [1, 2]
    assert work.once("step", lambda: 1 / 0) == [1, 2]


def test_a_corpus_is_found_at_any_depth_and_a_missing_one_is_named(work):
    (work.corpora.folder / "verse").mkdir(parents=True)
    (work.corpora.folder / "verse/sonnets.txt").write_text("".join(f"Line {n}\n\nLINE  {n}\n" for n in range(30)))
    train, test = work.corpora.lines("Sonnets")
    assert (len(train), len(test), len({*train, *test})) == (27, 3, 30)
    shutil.rmtree(work.corpora.folder / "verse")
    with pytest.raises(MissingError, match=r"sonnets\.txt"):
        work.corpora.lines("Sonnets")


@given(st.lists(st.text("ab c,'1", max_size=40), max_size=4), st.integers(1, 3))
def test_a_case_with_its_answers_is_its_line(lines, width):
    for case in cloze.cases(lines, width, 20):
        assert case.text.replace(cloze.BLANK, "{}").format(*case.answers) in lines
        assert len(case.answers) == width
        assert cloze.accuracy([case], [[word.upper() for word in case.answers]]) == 1


def test_the_peak_memory_of_a_command_is_its_own(tmp_path):
    held = b"1" * 400_000_000
    cost = harness.command(sys.executable, "-c", "print(len(b'1' * 100_000_000))", output=tmp_path / "printed")
    assert 0.09 < cost.peak_gb < len(held) / 2e9
    assert (tmp_path / "printed").read_text() == "100000000\n"


def test_a_command_that_fails_stops_its_table():
    with pytest.raises(subprocess.CalledProcessError):
        harness.command(sys.executable, "-c", "raise SystemExit(3)")
