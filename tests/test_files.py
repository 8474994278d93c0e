import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from maskgan_tf import UserError, files
from tests import helpers


def anything(path):
    return files.Output(Path(path), "--output", lambda _: True)


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files.write_text(Path("data/in.txt"), "text")
    Path("soft").symlink_to("data/in.txt")
    Path("hard").hardlink_to("data/in.txt")
    Path("linked").symlink_to("data")


@pytest.mark.parametrize("given", ["data/in.txt", "data", "soft", "linked"])
@pytest.mark.parametrize("output", ["data/in.txt", "soft", "hard", "linked/in.txt", "missing/../data/in.txt"])
def test_an_output_may_not_be_an_input_under_any_name(output, given):
    with pytest.raises(UserError, match="would write over"):
        files.check_outputs([anything(output)], [None, given])
    files.check_outputs([anything("data/new.txt")], [given])


def test_a_stream_is_known_by_the_file_behind_it():
    with open("hard") as stream:
        with pytest.raises(UserError, match="over standard input"):
            files.check_outputs([anything("soft")], [stream.fileno()])
        with pytest.raises(UserError, match="The output would write over soft"):
            files.check_outputs([files.Output(stream.fileno(), "file")], ["soft"])
    files.check_outputs([anything(os.devnull), anything(os.devnull)], [os.devnull])


@pytest.mark.parametrize("other", ["linked/deep/new.txt", "missing/../data/deep/new.txt", "dangling"])
def test_two_outputs_may_not_be_one_file_that_is_yet_to_be_made(other):
    Path("dangling").symlink_to("data/deep/new.txt")
    with pytest.raises(UserError, match="two different results"):
        files.check_outputs([anything("data/deep/new.txt"), anything(other)])


def test_a_path_that_cannot_be_written_is_refused_at_once():
    with pytest.raises(UserError, match="is a file"):
        files.check_outputs([anything("hard/new.txt")])


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_replaced_file_keeps_its_permissions(mode):
    Path("hard").chmod(mode)
    files.write_text(Path("soft"), "new")
    assert (Path("data/in.txt").read_text(), stat.S_IMODE(Path("soft").stat().st_mode)) == ("new", mode)


def started(script):
    """A Python process that has printed its first line, and that line."""
    process = subprocess.Popen(
        [sys.executable, "-c", script],
        env=os.environ | {"PYTHONPATH": str(helpers.ROOT), "TMPDIR": str(Path.cwd())},
        stdout=subprocess.PIPE,
        text=True,
    )
    return process, process.stdout.readline().strip()


def test_a_scratch_folder_goes_even_if_its_process_is_killed():
    process, folder = started(
        "import time\nfrom maskgan_tf import files\nwith files.scratch_folder() as folder:\n"
        "    (folder / 'valid.npz').touch()\n    print(folder, flush=True)\n    time.sleep(60)"
    )
    assert Path(folder, "valid.npz").exists()
    process.kill()
    process.communicate()
    assert not Path(folder).exists()


def test_sigterm_leaves_a_commands_output_as_it_was_and_no_scratch_file():
    process, _ = started(
        "import pathlib, sys, time\nfrom maskgan_tf import files\nfrom maskgan_tf.cli import main, commands\n"
        "from maskgan_tf.cli.commands import correct\n"
        "def run(flags):\n    with files.replacing(pathlib.Path('soft')):\n"
        "        print(flush=True)\n        time.sleep(60)\n"
        "correct.run = run\nsys.argv = ['maskgan', 'correct']\nsys.exit(main.main())"
    )
    process.send_signal(signal.SIGTERM)
    process.communicate()
    assert (process.returncode, os.listdir("data"), Path("soft").read_text()) == (130, ["in.txt"], "text")  # noqa: PTH208
