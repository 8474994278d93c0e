import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskgan_tf import Config, UserError, errors
from maskgan_tf.cli import flag_files
from maskgan_tf.cli.commands import train
from maskgan_tf.cli.flags import Flags
from maskgan_tf.cli.main import COMMANDS
from maskgan_tf.inference.options import Sampling
from tests import helpers


def parsed(*arguments):
    flags = Flags()
    train.define(flags)
    flags.parse([str(argument) for argument in arguments])
    return flags


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff--data_path=my file.txt\r\n\r\n--seed=3\r\n",
        "  # indented\n// comment\n\t--data_path = my file.txt  \n--seed 3",
        "--data_path=\"my file.txt\"\r--seed='3'",
        "--data_path=“my file.txt”\n--seed=1\n--seed=3",
    ],
)
def test_flag_files_as_people_save_them(tmp_path, content):
    (tmp_path / "a.flags").write_bytes(content.encode())
    assert parsed(f"--flagfile={tmp_path}/a.flags").given() == {"data_path": "my file.txt", "seed": 3}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"seed=1", "line 1.*not a flag"),
        (b"\n--data_path=a # note", "line 2.*comment"),
        (b"--data_path=a --seed=1", "line of its own"),
        (b"--data_path=$HOME/a", "not expanded"),
        (b"--seed=1 \\", "backslash"),
        ("--seed=1".encode("utf-16-le"), "UTF-8"),
        (b"--flagfile=a.flags", "includes itself"),
        (b"--flagfile=", "no flag file"),
        (b"--sede=1", "Did you mean: seed"),
        (b"--learning_rate=nan", "finite"),
    ],
)
def test_the_silent_traps_are_refused(tmp_path, content, message):
    (tmp_path / "a.flags").write_bytes(content)
    with pytest.raises(UserError, match=message):
        parsed("--flagfile", tmp_path / "a.flags")


@given(st.text("ab #$=-\\[é'\"“”/", max_size=12))
def test_written_values_are_read_back(tmp_path_factory, value):
    path = tmp_path_factory.mktemp("flags") / "a.flags"
    path.write_text(flag_files.write({"token_pattern": value}), "utf-8")
    assert flag_files.read(path) == [f"--token_pattern={value}"]


def test_later_flags_and_local_files_win(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert parsed("--rnn_size=7", "--flagfile=demo.flags", "--batch_size=5").given(["rnn_size", "batch_size"]) == {
        "rnn_size": 128,
        "batch_size": 5,
    }
    (tmp_path / "demo.flags").write_text("--seed=9")
    assert parsed("--flagfile=demo.flags").given() == {"seed": 9}
    with pytest.raises(UserError, match="Unexpected argument 'false'"):
        parsed("--profile", "false")


@pytest.mark.parametrize("path", sorted(flag_files.BUNDLED.glob("*.flags")), ids=lambda path: path.name)
def test_bundled_recipes_are_valid(path, tmp_path):
    values = parsed(f"--flagfile={path.name}", f"--base_directory={tmp_path}").given()
    assert Config().replace(**values).values().items() >= values.items()


@pytest.mark.parametrize("recipe", ["demo", "ptb", "imdb"])
def test_a_data_sets_flags_leave_seqgan_in_place(recipe):
    assert (
        parsed("--flagfile=seqgan.flags", f"--flagfile={recipe}.flags").given().items()
        >= parsed("--flagfile=seqgan.flags").given().items()
    )


def test_help_and_flag_errors_need_no_tensorflow():
    script = f"""
import sys
sys.modules["tensorflow"] = None
from maskgan_tf.cli.main import main
for command in {list(COMMANDS)}:
    assert main([command, "--help"]) == main([command, "--helpfull"]) == 0 and main([command, "--nonsense"]) == 2
assert main(["train", "--is_present_rate=2"]) == main(["train"]) == 2
assert main(["infill", "--model=nowhere", "a"]) == main(["nope"]) == 2
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=helpers.ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "--mle_steps" in done.stdout
    assert "--hparams" not in done.stdout
    assert "Traceback" not in done.stderr


@given(st.lists(st.sampled_from([",", ".", "a", "1 2", '"', "\\"])), st.sampled_from([",", ", "]), st.booleans())
def test_a_list_can_hold_a_comma(words, separator, trailing):
    typed = separator.join(words) + separator * (trailing and bool(words))
    assert Sampling(ban=typed).ban == tuple(words)


@pytest.mark.parametrize(
    ("message", "in_python"),
    [
        ("--top_k=3 needs the model's --seed (or --label).", "top_k=3 needs the model's `seed` (or `label`)."),
        ("In 'ls --all' or \"it's --all\": raise --length.", "In 'ls --all' or \"it's --all\": raise `length`."),
        ("Run bin/export --model=a --half on models--gpt2.", "Run bin/export --model=a --half on models--gpt2."),
    ],
)
def test_a_message_names_a_keyword_in_python_and_a_flag_in_a_command(monkeypatch, cli, message, in_python):
    monkeypatch.setattr(errors, "is_command_line", False)
    assert str(UserError(message)) == in_python
    assert "--seed=-1 is not possible" in cli("train", "--seed=-1", status=2).err
    assert str(UserError(message)) == message
