import csv
import io
import json
import os
import pty
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from tests import helpers


def test_files_stream_through_line_for_line(trained, tmp_path, cli):
    (tmp_path / "a.txt").write_bytes(
        "\ufeffThe plot ___ good.\r\n\r\n  Zorblax stays \r\n".encode() + b"The ___\n" * 200
    )
    printed = cli("infill", f"--model={trained}", f"--input={tmp_path}/a.txt")
    assert printed.out.split("\n")[:3] == ["The plot was good.", "", "  Zorblax stays "]
    assert printed.out.count("\n") == 203
    assert printed.err == "warning: the model does not know: Zorblax, stays\n"


def test_json_and_a_bad_line_that_costs_nothing_before_it(trained, tmp_path, cli):
    (tmp_path / "a.csv").write_text("Title\nid;Text\n1;The plot ___ good.\n2;<m:0>\n")
    printed = cli(
        "infill", f"--model={trained}", f"--input={tmp_path}/a.csv", "--num_fills=2", "--json", "--stage=lm", status=2
    )
    result = json.loads(printed.out)
    assert result["input"] == "The plot ___ good."
    assert [sorted(fill) for fill in result["fills"]] == [["blanks", "score", "text"]] * 2
    assert "<m:0> is not a blank" in printed.err


def test_augmentation_carries_columns_and_keeps_formulas_inert(trained, tmp_path, cli):
    (tmp_path / "a.csv").write_text("note,text,mood\n=1+1,The plot was good.,pos\n-2.5,The music was bad.,neg\n")
    printed = cli(
        "infill", f"--model={trained}", f"--input={tmp_path}/a.csv", "--augment=3", "--label_field=mood", "--seed=0"
    )
    rows = list(csv.DictReader(io.StringIO(printed.out)))
    assert [(row["note"], row["mood"]) for row in rows] == [("'=1+1", "pos")] * 3 + [("-2.5", "neg")] * 3


def test_the_prompt_highlights_fills_in_any_locale(trained):
    ours, theirs = pty.openpty()
    process = helpers.start("infill", f"--model={trained}", stdin=theirs, env={"LC_ALL": "C"})
    os.write(ours, "<m:0>\nThe café ___ good.\n\x04".encode())
    out, errors = process.communicate(timeout=200)
    assert "The café [was] good." in out
    assert [line.split()[0] for line in errors.splitlines()] == ["Type", "error:", "warning:"]


def test_the_benchmark_times_real_steps(cli):
    arguments = [
        "--sizes=paper",
        "--rnn_size=8",
        "--num_layers=1",
        "--vocab_size=20",
        "--gan_batch_size=4",
        "--repeats=1",
        "--precision=float32",
    ]
    result = json.loads(cli("benchmark", "--json", *arguments).out)
    assert min(result["mle"], result["gan"]) > 0
    # 20 rows, thrice for the gradient: LSTMs over 20 and about 15 positions, and 352 weights at 10 blanks.
    assert result["paper"]["mle"]["gflop"] == pytest.approx(
        20 * 2 * 3 * (520 * 20 + 512 * 15 + 352 * 10) / 1e9, rel=0.02
    )


def test_bin_works_from_any_folder(tmp_path):
    assert (
        "--num_fills"
        in subprocess.run(
            [helpers.ROOT / "bin" / "infill", "--help"], cwd=tmp_path, capture_output=True, text=True, check=True
        ).stdout
    )


@pytest.mark.parametrize("name", ["infilling.md", "export.md"])
def test_the_examples_in_the_docs_run(name, trained, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(trained, "runs/imdb")
    (tmp_path / "lines.txt").write_text("The plot was ___.\n")
    (tmp_path / "reviews.csv").write_text("text,stars\nThe plot was good.,5\n")
    blocks = re.findall(r"(?s)```(sh|python)\n(.*?)```", (helpers.ROOT / "docs" / name).read_text("utf-8"))
    assert len(blocks) > 2
    for language, code in blocks:
        if language == "python":
            exec(code, {})
            continue
        for line in code.replace("\\\n", "").splitlines():
            program, *arguments = shlex.split(line, comments=True)
            if program.startswith("bin/"):
                assert cli(program.removeprefix("bin/"), *arguments).out
            else:
                command = [sys.executable, "-m", f"tensorflow.python.tools.{program}", *arguments]
                assert "The acting was" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
