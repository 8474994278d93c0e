import collections
import json
import random
import re
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from maskgan_tf import Config, UserError
from maskgan_tf.compat import flags, importing
from maskgan_tf.data import imdb_records
from maskgan_tf.data.settings import DataConfig
from maskgan_tf.store.run import Run
from tests import helpers

SHARED_CASE = Path(__file__).parent / "reference" / "luong_shared"


@pytest.fixture
def ptb(tmp_path):
    """A PTB folder with the 50 ids of the reference checkpoints."""
    rng, words = random.Random(0), ["<unk>", *(f"w{n}" for n in range(48))]
    (tmp_path / "ptb").mkdir()
    for split, count in (("train", 300), ("valid", 30), ("test", 20)):
        lines = (f" {' '.join(rng.choices(words, k=9))} \n" for _ in range(count))
        (tmp_path / "ptb" / f"ptb.{split}.txt").write_text("".join(lines))
    return tmp_path / "ptb"


def save(prefix, tensors):
    tf.raw_ops.SaveV2(
        prefix=str(prefix),
        tensor_names=list(tensors),
        shape_and_slices=[""] * len(tensors),
        tensors=list(tensors.values()),
    )
    return prefix


def reference_tensors():
    reader = tf.train.load_checkpoint(str(SHARED_CASE / "model.ckpt"))
    return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}


@pytest.mark.usefixtures("eager_adversarial_steps")
def test_the_original_readme_commands_chain(ptb, tmp_path, cli):
    run = tmp_path / "run"
    common = [f"--data_dir={ptb}", "--sequence_length=20", "--generator_model=seq2seq_vd", "--seq2seq_share_embedding"]
    common.append(
        "--hparams=gen_rnn_size=8,dis_rnn_size=8,gen_num_layers=1,dis_num_layers=1,gen_full_learning_rate_steps=1e9"
    )
    first = ["train", *common, "--mode=TRAIN", f"--base_directory={run}", "--batch_size=20", "--max_steps=3"]
    first += ["--gen_training_strategy=cross_entropy", "--discriminator_model=rnn_zaremba", "--is_present_rate=0.5"]
    second = [
        "train",
        *common,
        "--mode=TRAIN",
        f"--base_directory={run}",
        f"--maskgan_ckpt={run}",
        "--batch_size=128",
        "--max_steps=2",
    ]
    second += ["--gen_training_strategy=reinforce", "--discriminator_model=seq2seq_vd", "--mask_strategy=contiguous"]
    second += ["--baseline_method=critic", "--attention_option=luong"]
    cli(*first)
    assert re.search(r"takes over from mle.*starts fresh: generator \(readout\).*critic", cli(*second).err)
    logged = [(entry["stage"], entry["step"]) for entry in Run(run).metrics()]
    assert logged == [("mle", 3), ("gan", 0), ("gan", 1), ("gan", 2)]
    assert "already finished" in cli(*first).err
    assert "already finished" in cli(*second).err
    third = [
        "generate_samples",
        *common[1:],
        "--data_dir",
        ptb,
        "--data_set=ptb",
        "--base_directory",
        tmp_path / "out",
        f"--maskgan_ckpt={run}",
    ]
    third += [
        "--batch_size=16",
        "--is_present_rate=0.0",
        "--dis_share_embedding=True",
        "--attention_option=luong",
        "--number_epochs=4",
    ]
    cli(*third, f"--output_path={tmp_path}", "--output_masked_logs")
    lines = (tmp_path / "reviews.txt").read_text().splitlines()
    assert len(lines) == 4 * 9 * 16
    assert all(re.fullmatch(r"<eos>( \*\S+){20}", line) for line in lines)
    cli(*third, f"--output_path={tmp_path}", "--number_epochs=1")
    (tmp_path / "reviews.txt").write_text("My own reviews.")
    assert "did not make it" in cli(*third, f"--output_path={tmp_path}", status=2).err
    assert (tmp_path / "reviews.txt").read_text() == "My own reviews."
    result = json.loads(
        cli("train", *common, "--mode=TEST", f"--base_directory={run}", "--eval_language_model", "--json").out
    )
    assert result["blanks"] == 200


def test_an_import_evaluates_and_trains_on(ptb, tmp_path, cli):
    cli("import_checkpoint", f"--checkpoint={SHARED_CASE}", f"--data_path={ptb}", f"--output={tmp_path}/run")
    counts = collections.Counter((ptb / "ptb.train.txt").read_text().replace("\n", "<eos>").split())
    assert Run(tmp_path / "run").vocabulary().tokens == sorted(counts, key=lambda word: (-counts[word], word))
    imported = json.loads(cli("evaluate", f"--model={tmp_path}/run", "--json").out)
    direct = cli(
        "train", "--mode=VALIDATION", f"--data_dir={ptb}", f"--maskgan_ckpt={SHARED_CASE}/model.ckpt", "--json"
    )
    assert json.loads(direct.out)["infill_perplexity"] == imported["infill_perplexity"]
    flags = ["--stages=mle", "--mle_steps=20", "--learning_rate=0.02", "--verbose"]
    printed = cli("train", f"--base_directory={tmp_path}/run", *flags)
    assert "takes over from imported" in printed.err
    assert Run(tmp_path / "run").metrics()[-1]["valid_perplexity"] < imported["infill_perplexity"]


def test_a_language_model_checkpoint_starts_encoder_and_decoder(ptb, tmp_path, cli):
    tensors = {
        name.replace("gen/decoder/rnn/multi", "Model/RNN/multi").replace("gen/decoder/rnn", "Model"): value
        for name, value in reference_tensors().items()
    }
    save(
        tmp_path / "lm" / "model.ckpt-5",
        {k: v for k, v in tensors.items() if k.startswith("Model") and "attention" not in k},
    )
    arguments = [
        "--generator_model=seq2seq_vd",
        "--gen_training_strategy=cross_entropy",
        "--max_steps=1",
        "--hparams=gen_learning_rate=0",
    ]
    cli(
        "train",
        *arguments,
        f"--data_dir={ptb}",
        f"--language_model_ckpt_dir={tmp_path}/lm",
        f"--base_directory={tmp_path}/run",
    )
    weights = Run(tmp_path / "run").model().arrays
    np.testing.assert_array_equal(weights["generator.embedding.table"], tensors["Model/embedding"])
    np.testing.assert_array_equal(
        weights["generator.trunk.encoder.lstm.cells.1.kernel"], weights["generator.trunk.decoder.cells.1.kernel"]
    )


@pytest.mark.parametrize(
    ("change", "words", "message"),
    [
        (lambda t: t, 49, "50 tokens.*49"),
        (lambda t: {"dense/kernel": np.zeros(3, np.float32)}, 50, "not a checkpoint of MaskGAN"),
        (lambda t: t | {"gen/extra": np.zeros(3, np.float32)}, 50, "gen/extra"),
        (lambda t: {k: v for k, v in t.items() if "softmax_b" not in k}, 50, "softmax_bias"),
    ],
)
def test_a_wrong_vocabulary_or_checkpoint_is_refused(tmp_path, change, words, message):
    (tmp_path / "vocab.txt").write_text("\ufeff" + "".join(f"w{n}\r\n" for n in range(words)) + "\r\n", "utf-8")
    with pytest.raises(UserError, match=message):
        importing.convert(str(save(tmp_path / "model.ckpt", change(reference_tensors()))), tmp_path / "vocab.txt", None)


@pytest.mark.parametrize(("words", "end"), [(5, 5), (88_895, 88_892)])
def test_imdb_records_with_the_sentiment_token(tmp_path, words, end, cli):
    (tmp_path / "vocab.txt").write_text("".join(f"w{n}\n" for n in range(words)))
    for name in ("train_lm", "test_lm"):
        with tf.io.TFRecordWriter(str(tmp_path / f"{name}.tfrecords")) as writer:
            for number in range(20):
                example = tf.train.SequenceExample()
                example.context.feature["class"].int64_list.value.append(number % 2)
                for token in (3, 1, number % 2):
                    example.feature_lists.feature_list["token_id"].feature.add().int64_list.value.append(token)
                writer.write(example.SerializeToString())
    test = imdb_records.load(DataConfig(data_path=tmp_path)).splits["test"]
    assert test.bos_ids[:2].tolist() == [end + 1, end + 2]
    assert next(test.records()).tolist() == [3, 1, 0, end]
    if words == 5:
        arguments = [
            "--generator_model=seq2seq_vd",
            "--gen_training_strategy=cross_entropy",
            "--max_steps=2",
            "--hparams=gen_rnn_size=4,gen_num_layers=1",
        ]
        cli("train", *arguments, "--data_set=imdb", f"--data_dir={tmp_path}", f"--base_directory={tmp_path}/run")
        assert list(Run(tmp_path / "run").vocabulary().labels) == ["neg", "pos"]


@pytest.mark.parametrize(
    ("old", "message"),
    [
        ({"generator_model": "seq2seq_nas"}, "nearest choice is seq2seq_vd"),
        ({"discriminator_model": "rnn_nas"}, "nearest choice is rnn_zaremba"),
        ({"ps_tasks": 2}, "multi_worker"),
        ({"hparams": "gen_size=3"}, "gen_size"),
        ({"hparams": "gen_rnn_size=6.5"}, "whole number"),
        ({"mode": "PREDICT"}, "VALIDATION"),
    ],
)
def test_what_cannot_be_mapped_is_refused_with_the_nearest_choice(old, message):
    with pytest.raises(UserError, match=message):
        flags.translate(old, {})


def test_every_hparam_is_mapped_or_warned_about_and_documented():
    for name in flags.HPARAMS:
        result = flags.translate({"hparams": f"{name}={2 if 'size' in name else 1}"}, {})
        assert bool(result.values) != bool(result.warnings)
        Config().replace(**flags.DEFAULTS | result.values)
    page = (helpers.ROOT / "docs" / "migrating.md").read_text("utf-8")
    assert [name for name in [*flags.FLAGS, *flags.HPARAMS] if f"`{name}`" not in page] == []
