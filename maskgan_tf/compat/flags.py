"""The original's flags and `--hparams`, translated: each is mapped, ignored with a warning, or refused."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from maskgan_tf.data.settings import MAX_VOCABULARY
from maskgan_tf.errors import UserError

# The original's defaults. They apply with --generator_model, without which it could not run at all.
DEFAULTS: dict[str, Any] = {
    "data_set": "ptb",
    "vocab_size": MAX_VOCABULARY,
    "architecture": "paper",
    "rnn_size": 740,
    "num_layers": 2,
    "attention": "none",
    "encoder_embedding": "separate",
    "discriminator": "bidirectional",
    "dis_embedding": "separate",
    "batch_size": 20,
    "sequence_length": 20,
    "mask_strategy": "random",
    "schedule": "constant",
    "learning_rate": 5e-4,
    "learning_rate_decay_start": 10_000_000,
    "weight_decay": 0.0,
    "sampled_softmax": 0,
    "grad_clipping": 10.0,
    "gen_keep_prob": 0.5,
    "recurrent_dropout": True,
    "patience": 0,
    "gan_learning_rate": 5e-4,
    "dis_learning_rate": 5e-3,
    "critic_learning_rate": 5e-3,
    "dis_train_iterations": 1,
    "gan_keep_prob": 0.5,
    "dis_keep_prob": 0.5,
    "rl_discount_rate": 0.9,
    "baseline_method": "none",
    "baseline_decay": 0.999999,
    "guard_perplexity_ratio": 10.0,
    "guard_diversity_drop": 50.0,
}
_MAX_STEPS = 1_000_000
_SPLITS = {"TRAIN": None, "TRAIN_EVAL": "train", "VALIDATION": "valid", "TEST": "test"}


@dataclass
class Translation:
    """`values` and `defaults` are settings by name. `evaluates` is a split, or None to train."""

    values: dict[str, Any] = field(default_factory=dict)
    defaults: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    evaluates: str | None = None
    checkpoint: str | None = None
    wants_language_model: bool = False


Rule = Callable[[Translation, str, Any], None]


def _becomes(*names: str, through: Callable[[Any], Any] = lambda value: value) -> Rule:
    return lambda result, _, value: result.values.update(dict.fromkeys(names, through(value)))


def _ignored(reason: str) -> Rule:
    return lambda result, name, _: result.warnings.append(f"{name} is ignored: {reason}.")


def _refused_if_set(reason: str) -> Rule:
    def rule(result: Translation, name: str, value: Any) -> None:
        if value:
            raise UserError(f"{name}={value} is not supported: {reason}.")
        result.warnings.append(f"{name} is ignored: {reason}.")

    return rule


def _later(result: Translation, name: str, value: Any) -> None:
    """For a flag that `translate`, or the command, reads together with others."""


def _sharing(shared: bool) -> str:
    return "shared" if shared else "separate"


def _generator(result: Translation, name: str, value: str) -> None:
    if value.endswith("_nas"):
        raise UserError(
            f"{name}={value} is not supported: TensorFlow 2 has no NAS cell. The nearest choice is seq2seq_vd."
        )
    if value in ("rnn", "rnn_zaremba"):
        raise UserError(
            f"{name}={value} is not supported: it crashed in the original, and cannot see the text after a "
            "blank. The nearest choices are seq2seq_vd, or --stages=lm for a left-to-right model."
        )
    if value not in ("seq2seq_vd", "seq2seq", "seq2seq_zaremba"):
        raise UserError(f"{name}={value} is unknown. Use seq2seq_vd.")
    if value != "seq2seq_vd":
        result.warnings.append(f"{name}={value} crashed in the original; using seq2seq_vd.")
    result.values["architecture"] = "paper"


def _discriminator(result: Translation, name: str, value: str) -> None:
    refused = {"rnn_nas": ("TensorFlow 2 has no NAS cell", "rnn_zaremba"), "fnn": ("it never ran", "cnn")}
    if value in refused:
        reason, nearest = refused[value]
        raise UserError(f"{name}={value} is not supported: {reason}. The nearest choice is {nearest}.")
    if not re.fullmatch(r"seq2seq_vd|cnn|(rnn|bidirectional)(_zaremba|_vd)?", value):
        raise UserError(f"{name}={value} is unknown. Use seq2seq_vd, rnn, bidirectional or cnn.")
    if value in ("rnn", "bidirectional"):
        result.warnings.append(f"{name}={value} uses plain LSTMs here, with no layer normalisation.")
    result.values["discriminator"] = value.partition("_")[0]


def _mode(result: Translation, name: str, value: str) -> None:
    if value.upper() not in _SPLITS:
        raise UserError(f"{name}={value} is unknown: choose from {', '.join(_SPLITS)}.")
    result.evaluates = _SPLITS[value.upper()]


_SERVERS = "there are no parameter servers; use --strategy=multi_worker with TF_CONFIG"
_UNUSED = "the original never read it"
_NAS = "there are no NAS cells"

# Flags that kept both their name and their meaning are settings of `Config`, and are not listed.
FLAGS: dict[str, tuple[type, Rule]] = {
    "mode": (str, _mode),
    "master": (str, _refused_if_set(_SERVERS)),
    "eval_master": (str, _refused_if_set(_SERVERS)),
    "task": (int, _refused_if_set(_SERVERS)),
    "ps_tasks": (int, _refused_if_set(_SERVERS)),
    "hparams": (str, _later),
    "data_dir": (str, _becomes("data_path")),
    "max_steps": (int, _later),
    "generator_model": (str, _generator),
    "discriminator_model": (str, _discriminator),
    "attention_option": (str, _becomes("attention", through=lambda value: value or "none")),
    "seq2seq_share_embedding": (bool, _becomes("encoder_embedding", through=_sharing)),
    "dis_share_embedding": (bool, _becomes("dis_embedding", through=_sharing)),
    "dis_update_share_embedding": (bool, _becomes("dis_trains_embedding")),
    "critic_update_dis_vars": (bool, _ignored("the critic trains only its own head")),
    "use_gen_mode": (bool, _later),
    "gen_training_strategy": (str, _later),
    "generator_optimizer": (str, _becomes("optimizer")),
    "perplexity_threshold": (float, _ignored("see --guard_perplexity_ratio; non-finite updates are skipped")),
    "zoneout_drop_prob": (float, _ignored("there is no zoneout")),
    "keep_prob": (float, _ignored("all dropout is variational; use --gen_keep_prob and --dis_keep_prob")),
    "gen_pretrain_steps": (int, _becomes("lm_steps")),
    "dis_pretrain_steps": (int, _becomes("dis_steps")),
    "print_every": (int, _becomes("validate_every")),
    "summaries_every": (int, _becomes("log_every")),
    "max_num_to_print": (int, _ignored("samples go to TensorBoard")),
    "print_verbose": (bool, _ignored("the table of rewards goes to TensorBoard")),
    "eval_language_model": (bool, _later),
    "eval_interval_secs": (int, _ignored("evaluation makes one pass and exits")),
    "epoch_size_override": (int, _later),
    "maskgan_ckpt": (str, _later),
    "language_model_ckpt_dir": (str, _later),
    "language_model_ckpt_dir_reversed": (str, _ignored("the backward half of a discriminator starts fresh")),
    "prefix_label": (bool, _later),
    "n_gram_eval": (int, _ignored(_UNUSED)),
    "eval_epoch_size_override": (int, _ignored(_UNUSED)),
    "wasserstein_objective": (bool, _ignored(_UNUSED)),
    "c_lower": (float, _ignored(_UNUSED)),
    "c_upper": (float, _ignored(_UNUSED)),
}

HPARAMS: dict[str, tuple[type, Rule]] = {
    "gen_num_layers": (int, _becomes("num_layers")),
    "dis_num_layers": (int, _becomes("dis_num_layers")),
    "gen_rnn_size": (int, _becomes("rnn_size")),
    "dis_rnn_size": (int, _becomes("dis_rnn_size")),
    "gen_learning_rate": (float, _becomes("learning_rate", "gan_learning_rate")),
    "dis_learning_rate": (float, _becomes("dis_learning_rate")),
    "critic_learning_rate": (float, _becomes("critic_learning_rate")),
    "dis_pretrain_learning_rate": (float, _ignored("the dis stage uses dis_learning_rate")),
    "dis_train_iterations": (int, _becomes("dis_train_iterations")),
    "gen_learning_rate_decay": (float, _becomes("learning_rate_decay")),
    "gen_full_learning_rate_steps": (int, _becomes("learning_rate_decay_start")),
    "baseline_decay": (float, _becomes("baseline_decay")),
    "rl_discount_rate": (float, _becomes("rl_discount_rate")),
    "gen_vd_keep_prob": (float, _becomes("gen_keep_prob", "gan_keep_prob")),
    "dis_vd_keep_prob": (float, _becomes("dis_keep_prob")),
    "dis_num_filters": (int, _ignored("the cnn has dis_rnn_size filters in all")),
    "dis_hidden_dim": (int, _ignored("there is no fnn discriminator")),
    **{f"{network}_nas_keep_prob_{n}": (float, _ignored(_NAS)) for network in ("gen", "dis") for n in (0, 1)},
}


def translate(old: dict[str, Any], new: dict[str, Any], sampling: bool = False) -> Translation:
    """Translates the `old` flags that were given. The `new` settings win over what they imply."""
    result = Translation()
    for name, value in old.items():
        FLAGS[name][1](result, f"--{name}", value)
    for name, value in _hparams(old.get("hparams", "")).items():
        HPARAMS[name][1](result, f"The hparam {name}", value)
    result.values |= new
    if result.values.get("data_path"):
        result.values["data_path"] = str(Path(result.values["data_path"]).expanduser())
    if "generator_model" in old:
        result.defaults = dict(DEFAULTS)
        if "vocab_size" in new:
            result.warnings.append("--vocab_size is ignored: as in the original, the data decides it.")
            del result.values["vocab_size"]
    if "data_dir" in old:
        result.values.setdefault("data_set", "ptb")
    if old.get("eval_language_model"):
        result.values["mask_strategy"] = "all"
    if not sampling:
        unused = [name for name in ("use_gen_mode", "epoch_size_override") if name in old]
        result.warnings += [f"--{name} is ignored: only generate_samples reads it." for name in unused]
    if result.evaluates == "valid" and result.values.get("data_set") == "imdb" and "data_dir" in old:
        result.evaluates = "test"  # The original validates on test_lm.tfrecords.
    if result.values.get("data_set") == "imdb" and not old.get("prefix_label", True):
        result.values["data_set"] = "imdb:unlabelled"
    _choose_stages(result, old)
    result.checkpoint = old.get("maskgan_ckpt") or old.get("language_model_ckpt_dir") or None
    if old.get("language_model_ckpt_dir"):
        result.wants_language_model = not old.get("maskgan_ckpt")
        if old.get("maskgan_ckpt"):
            result.warnings.append("--language_model_ckpt_dir is ignored: --maskgan_ckpt starts every network.")
    return result


def _choose_stages(result: Translation, old: dict[str, Any]) -> None:
    if old.keys().isdisjoint({"generator_model", "gen_training_strategy", "max_steps"}):
        return
    if "generator_model" not in old and "gen_training_strategy" not in old:
        raise UserError("--max_steps needs --gen_training_strategy. Or use --mle_steps and --gan_steps.")
    strategy = old.get("gen_training_strategy", "reinforce")
    if strategy not in ("reinforce", "cross_entropy"):
        raise UserError(f"--gen_training_strategy={strategy} is unknown: choose reinforce or cross_entropy.")
    main = "gan" if strategy == "reinforce" else "mle"
    values = result.values
    values.setdefault("stages", (main, *(stage for stage in ("lm", "dis") if values.get(f"{stage}_steps"))))
    values.setdefault(f"{main}_steps", old.get("max_steps", _MAX_STEPS))


def _hparams(text: str) -> dict[str, Any]:
    values = {}
    for item in filter(None, (part.strip() for part in text.strip().strip("'\"").split(","))):
        name, _, written = (part.strip() for part in item.partition("="))
        if name not in HPARAMS:
            raise UserError(f"--hparams has no {name!r}. It has: {', '.join(HPARAMS)}.")
        kind = HPARAMS[name][0]
        try:
            values[name] = kind(float(written))
            if values[name] != float(written):
                raise ValueError
        except (ValueError, OverflowError):
            raise UserError(
                f"--hparams: {name} needs {'a whole' if kind is int else 'a'} number, not {written!r}."
            ) from None
    return values
