import csv
import io
import json
import os
import pty
import re
import subprocess
import sys

from tests import helpers, tiny_bert


def test_files_stream_through_line_for_line(trained, tmp_path, cli):
    (tmp_path / "a.txt").write_bytes(
        "\ufeffThe plot ___ good.\r\n\r\n  Zorblax stays \r\n".encode() + b"The ___\n" * 200
    )
    printed = cli("infill", f"--model={trained}", f"--input={tmp_path}/a.txt")
    assert printed.out.split("\n")[:3] == ["The plot was good.", "", "  Zorblax stays "]
    assert printed.out.count("\n") == 203
    assert printed.err.splitlines() == [
        f"warning: {tmp_path}/a.txt, line 3: The text has no blank, so it stays as it is. Write ___ for one.",
        "warning: the model does not know: Zorblax, stays",
    ]


def test_json_and_a_bad_line_that_costs_nothing_else(trained, tmp_path, cli):
    (tmp_path / "a.csv").write_text("Title\nid;Text\n1;The plot ___ good.\n2;<m:0>\n3;The ___\n")
    printed = cli(
        "infill", f"--model={trained}", f"--input={tmp_path}/a.csv", "--num_fills=2", "--json", "--stage=lm", status=2
    )
    result, bad, last = map(json.loads, printed.out.splitlines())
    assert (bad["fills"], len(last["fills"])) == ([], 2)
    assert result["input"] == "The plot ___ good."
    assert [sorted(fill) for fill in result["fills"]] == [
        ["alternatives", "blanks", "probability", "score", "spans", "text"]
    ] * 2
    assert f"a.csv, line 4: {bad['error']}" in printed.err


def test_a_pipe_is_answered_line_by_line_and_may_close_early(trained):
    process = helpers.start("infill", f"--model={trained}", stdin=subprocess.PIPE)
    for line, want in [("The plot ___ good.", "The plot was good."), ("<m:0>", ""), ("___ plot", "The plot")]:
        print(line, file=process.stdin, flush=True)
        assert process.stdout.readline() == want + "\n"
    process.stdout.close()
    print("The ___", file=process.stdin, flush=True)
    assert process.wait(timeout=200) == 0
    assert process.stderr.read().startswith("error: standard input, line 2: <m:0> is not a blank")


def test_the_input_may_not_be_the_output(trained, tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("The ___\n")
    for flag, stream in ((f"--input={path}", "stdout"), (f"--output={path}", "stdin")):
        with path.open("a+") as file:
            process = helpers.start("infill", f"--model={trained}", flag, **{stream: file})
            assert "which this command reads" in process.communicate()[1]
        assert process.returncode == 2
    assert path.read_text() == "The ___\n"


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
    os.write(ours, "<m:0>\nThe café ___ good. \x1b[2J\n\x04".encode())
    out, errors = process.communicate(timeout=200)
    assert re.search(r"\d%  The café \[was] good. \\x1b", out)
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


def test_filling_with_a_published_model_imports_no_large_package_that_it_does_not_need(tmp_path):
    script = "import sys; from maskgan_tf.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", script, "infill", f"--model=hf://{tiny_bert.write(tmp_path)}", "the ___ was good"]
    fill, modules = subprocess.check_output(command, cwd=helpers.ROOT, text=True).splitlines()
    assert fill.endswith(" was good")
    assert {"pandas", "scipy", "sklearn", "wordfreq", "keras"} & set(modules.split()) == {"keras"}


def test_bin_works_from_any_folder(tmp_path):
    assert (
        "--num_fills"
        in subprocess.run(
            [helpers.ROOT / "bin" / "infill", "--help"], cwd=tmp_path, capture_output=True, text=True, check=True
        ).stdout
    )
