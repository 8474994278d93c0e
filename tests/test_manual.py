"""The commands and programs of the README and the manual run, from the top of each page, with tiny settings."""

import dataclasses
import io
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from maskgan_tf.config import STAGES
from maskgan_tf.data import sources
from maskgan_tf.serving import server
from maskgan_tf.training import pipeline, recipe
from maskgan_tf.tuning import workers
from tests import helpers, manual

# Programs of others.
OTHERS = {"make", "bazel", "tesseract", "curl", "openssl", ".venv/bin/tensorboard"}
# Every command of these pages prints its result. They and the README are part of `make test`.
PRINTING_PAGES = {"infilling", "export"}
# These need more machines, a rater's file, a running server, or a model that has learnt the rule.
NEEDS_MORE = ("--strategy=multi_worker", "ratings-*.json", "InferenceClient", "--keep_if")
LARGEST = {"lm_steps": 1, "mle_steps": 2, "dis_steps": 1, "gan_steps": 1, "batch_size": 4, "gan_batch_size": 2}
LARGEST |= {"rnn_size": 32, "dis_rnn_size": 32, "sampled_softmax": 0, "validation_tokens": 100}
FEWER = {"--samples": 8, "--pairs": 2, "--per_label": 1, "--trials": 1, "--count": 1}


@pytest.fixture
def tiny_settings(monkeypatch):
    settle = recipe.settle

    def settle_small(config, corpus, named=()):
        """A stage other than `mle` takes long to trace, so it runs only if the example asks for it."""
        asked = {*named, "mle", *(stage for stage in STAGES if f"{stage}_steps" in config.given_values())}
        if config.gan.reward_weight:
            asked.add("gan")
        config = settle(config, corpus, named)
        values = config.values()
        small = {name: min(values[name], most) for name, most in LARGEST.items() if values.get(name)}
        return config.replace(**small | {f"{stage}_steps": 0 for stage in STAGES if stage not in asked})

    def toy_text(config):
        return sources.DATASETS["text"](dataclasses.replace(config, data_path="docs/reviews.md"))

    ptb = sources.DATASETS["ptb"]
    monkeypatch.setattr(recipe, "settle", settle_small)
    monkeypatch.setitem(sources.DATASETS, "imdb", toy_text)
    monkeypatch.setitem(sources.DATASETS, "ptb", lambda config: ptb(dataclasses.replace(config, data_path="ptb")))
    monkeypatch.setattr(workers, "supervise", lambda sweep, *_: sweep.work(1))
    monkeypatch.setattr(server, "claim_port", lambda settings: io.BytesIO())
    monkeypatch.setenv("MASKGAN_TOKEN", "0" * 32)
    monkeypatch.setattr(server, "serve", lambda *_: None)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"The plot was ___.\n")))
    # The closing lines are slow, and have tests of their own.
    monkeypatch.setattr(pipeline._Pipeline, "summarize", lambda self: None)


def run(program, *arguments, names, cli, must_print):
    if program == "cp":
        shutil.copytree(*arguments[1:])
    elif program == "saved_model_cli":
        command = [sys.executable, "-m", f"tensorflow.python.tools.{program}", *arguments]
        assert "The acting was" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
    elif program == manual.PROGRAM:
        if file := re.match(r"# (\w+\.py)\n", arguments[0]):
            Path(file[1]).write_text(arguments[0])
        exec(arguments[0], names)
    elif program not in OTHERS:
        flags = [f"{name}={FEWER[name]}" if (name := each.partition("=")[0]) in FEWER else each for each in arguments]
        if "--output=exports/imdb" in flags:  # Each signature takes seconds, and the page calls two.
            flags.append("--signatures=serving_default,fills")
        printed = cli(program.removeprefix("bin/"), *flags)
        assert printed.out or not must_print, [program, *flags]


def case(page):
    is_always_run = page.stem in {"README", *PRINTING_PAGES}
    return pytest.param(page, marks=[] if is_always_run else [pytest.mark.manual], id=page.stem)


@pytest.mark.usefixtures("tiny_settings", "eager_adversarial_steps")
@pytest.mark.parametrize("page", list(map(case, helpers.PAGES)))
def test_a_page_runs(page, trained, tmp_path, monkeypatch, cli):
    (tmp_path / "scratch").mkdir()
    examples = manual.examples(page, tmp_path / "scratch")
    monkeypatch.chdir(tmp_path)
    manual.write_published_models(tmp_path)
    manual.write_texts(tmp_path, ["docs/reviews.md"])
    is_readme = page.name == "README.md"  # It must make all that it uses.
    if not is_readme:
        manual.write_users_files(tmp_path)
    assert examples or not re.search("```(sh|python)", page.read_text("utf-8"))
    if page.stem in PRINTING_PAGES:
        assert len(re.findall(r"```(?:sh|python)\n", page.read_text("utf-8"))) > 2
    names = {"__name__": "__main__"}
    for example in examples:
        text = " ".join(example)
        for folder in re.findall(r'(?:model=|init_from="?|systems=|load\("|evaluate\(")(runs/\w+)', text):
            if not (is_readme or Path(folder).exists()):
                shutil.copytree(trained, folder)
                shutil.copy(f"{folder}/data/valid.npz", f"{folder}/data/test.npz")
        if not any(need in text for need in NEEDS_MORE):
            run(*example, names=names, cli=cli, must_print=page.stem in PRINTING_PAGES)
