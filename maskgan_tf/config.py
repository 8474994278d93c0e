"""Everything that describes a training run. Each field is also a flag of `bin/train`.

A default of None means "auto": `training/recipe.py` settles it once the corpus is known.
"""

import dataclasses
import difflib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from maskgan_tf.errors import UserError
from maskgan_tf.settings import Settings, setting

STAGES = ("lm", "mle", "dis", "gan")
MASK_STRATEGIES = ("mixed", "random", "contiguous", "all")
MAX_VOCABULARY = 200_000
MAX_SEQUENCE_LENGTH = 1_000

Value = TypeVar("Value")


@dataclass(frozen=True, kw_only=True)
class DataConfig(Settings):
    """Where the text comes from and how it becomes tokens."""

    data_set: str = setting("text", "imdb, ptb, demo, tfds:NAME, or text for your own files.")
    data_path: str | None = setting(
        None, "Your text, CSV, TSV or JSON Lines file or folder; or a local copy of imdb or ptb."
    )
    valid_path: str | None = setting(None, "Validation file; otherwise cut from the training text.")
    test_path: str | None = setting(None, "Test file.")
    text_field: str | None = setting(None, "Column or key that holds the text, in any case.")
    label_field: str | None = setting(None, "Column or key of a class to condition on.")
    encoding: str = setting("utf-8", "Encoding of the files.")
    layout: str | None = setting(None, "Separate records, or one running text.", choices=("records", "stream"))
    tokenizer: str | None = setting(
        None,
        "What a token is (auto: word; whitespace for ptb).",
        choices=("word", "whitespace", "char", "regex", "wordpiece"),
    )
    token_pattern: str | None = setting(None, "RE2 pattern of one token, for --tokenizer=regex.")
    lowercase: bool | None = setting(None, "Fold case (auto: for word and wordpiece).")
    vocab_size: int = setting(10_000, "Most tokens in the vocabulary.", low=4, high=MAX_VOCABULARY)
    valid_fraction: float = setting(0.05, "Share cut off for validation.", low=0.001, high=0.5)
    split_seed: int = setting(0, "Seed of the validation cut.", low=0, high=2**31 - 1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.token_pattern and self.tokenizer is None:
            object.__setattr__(self, "tokenizer", "regex")
        if (self.tokenizer == "regex") != bool(self.token_pattern):
            raise UserError("--tokenizer=regex and --token_pattern=PATTERN go together.")


@dataclass(frozen=True, kw_only=True)
class ModelConfig(Settings):
    """The shapes of the networks. Fields that start with `dis` or `critic` leave the generator alone."""

    architecture: str = setting(
        "aligned",
        "aligned: two-way encoder, position by position. paper: one-way encoder and attention.",
        choices=("aligned", "paper"),
    )
    rnn_size: int | None = setting(None, "Width of LSTMs and embedding.", low=2, high=4096)
    num_layers: int = setting(1, "Depth of each LSTM stack.", low=1, high=8)
    attention: str = setting("luong", "Attention of paper.", choices=("luong", "bahdanau", "none"))
    encoder_embedding: str = setting(
        "shared", "Whether the encoder has its own embedding.", choices=("shared", "separate")
    )
    encoder_reads: str = setting(
        "targets", "paper's encoder reads the window, or the window one token earlier.", choices=("targets", "inputs")
    )
    label_every_step: bool = setting(True, "Add the label to each decoder input, not only the first.")
    discriminator: str = setting(
        "seq2seq",
        "seq2seq sees the masked context; pooled_cnn judges the whole sequence.",
        choices=("seq2seq", "rnn", "bidirectional", "cnn", "pooled_cnn"),
    )
    dis_rnn_size: int | None = setting(None, "Discriminator's width (auto: rnn_size).", low=2, high=4096)
    dis_num_layers: int | None = setting(None, "Its depth (auto: num_layers).", low=1, high=8)
    dis_embedding: str = setting(
        "shared",
        "Whether it has its own embedding, as it always does at another width.",
        choices=("shared", "separate"),
    )
    critic_context: bool = setting(True, "The critic sees the masked context and the mask.")


@dataclass(frozen=True, kw_only=True)
class TrainingConfig(Settings):
    """What to train, for how long, and on what hardware."""

    base_directory: str | None = setting(None, "The run folder (auto: runs/NAME_OF_THE_DATA).")
    stages: tuple[str, ...] = setting(STAGES, "Stages to train.", choices=STAGES)
    init_from: str | None = setting(None, "Run to start from, with its vocabulary.")
    init_stage: str | None = setting(None, "Which of its models (auto: the last).", choices=STAGES)
    lm_steps: int | None = setting(None, "Steps of language modelling.", low=0)
    mle_steps: int | None = setting(None, "Steps of infilling by maximum likelihood.", low=0)
    dis_steps: int | None = setting(None, "Steps of discriminator and critic warm-up.", low=0)
    gan_steps: int | None = setting(None, "Adversarial steps.", low=0)
    max_minutes: float | None = setting(None, "Shrink the stages to fit this time.", low=0.001)
    seed: int = setting(0, "Seed of weights, batches, masks and samples.", low=0, high=2**31 - 1)
    batch_size: int | None = setting(None, "Sequences a step, over all replicas.", low=1, high=65_536)
    sequence_length: int | None = setting(None, "Tokens in a window.", low=2, high=MAX_SEQUENCE_LENGTH)
    carry_state: bool = setting(True, "In a stream, read the text before each window.")
    mask_strategy: str = setting("mixed", "Where the blanks go.", choices=MASK_STRATEGIES)
    is_present_rate: float = setting(0.5, "Share of tokens that stay visible.", low=0, high=0.99)
    is_present_rate_decay: float = setting(0.0, "Share of that rate lost each epoch.", low=0, high=1)
    curriculum_start: int | None = setting(
        None, "First length of the curriculum (auto: no curriculum).", low=2, high=MAX_SEQUENCE_LENGTH
    )
    curriculum_window: int = setting(50, "Steps averaged to judge its convergence.", low=1)
    optimizer: str = setting("adam", "The generator's optimizer.", choices=("adam", "sgd"))
    learning_rate: float | None = setting(None, "Peak rate of lm and mle.", low=0, high=100)
    schedule: str = setting("linear", "linear warms up, then falls to zero.", choices=("linear", "constant"))
    learning_rate_decay: float = setting(1.0, "Further factor for each step.", low=0.001, high=1)
    learning_rate_decay_start: int = setting(0, "Step from which that factor applies.", low=0)
    weight_decay: float | None = setting(None, "Decoupled weight decay in lm and mle.", low=0, high=10)
    grad_clipping: float = setting(1.0, "Limit on each gradient's global norm.", low=1e-6)
    gen_keep_prob: float | None = setting(None, "Generator's dropout keep rate.", low=0.01, high=1)
    recurrent_dropout: bool = setting(False, "Drop the recurrent state too.")
    sampled_softmax: int | None = setting(
        None, "Approximate the lm and mle softmax by N common and N other words; 0 is exact.", low=0
    )
    validate_every: int | None = setting(None, "Steps between validations.", low=1)
    validation_tokens: int = setting(20_000, "Most tokens that one validation reads.", low=100)
    patience: int = setting(4, "End lm or mle after N validations with no gain; 0 never.", low=0)
    checkpoint_every: int = setting(250, "Steps between checkpoints.", low=1)
    log_every: int = setting(20, "Steps between log entries.", low=1)
    precision: str = setting("auto", "Type of matrix products.", choices=("auto", "float32", "bfloat16"))
    jit_compile: bool = setting(False, "Compile with XLA at fixed shapes, for accelerators.")
    profile: bool = setting(False, "Trace a few steps of each stage for TensorBoard's profiler.")
    strategy: str = setting("single", "tf.distribute strategy.", choices=("single", "mirrored", "multi_worker"))


@dataclass(frozen=True, kw_only=True)
class GanConfig(Settings):
    """The `dis` and `gan` stages."""

    gan_batch_size: int | None = setting(None, "Their batch size (auto: batch_size).", low=1, high=65_536)
    gan_learning_rate: float = setting(5e-5, "Generator's rate in gan.", low=0, high=100)
    dis_learning_rate: float = setting(1e-3, "Discriminator's rate.", low=0, high=100)
    critic_learning_rate: float = setting(1e-3, "Critic's rate.", low=0, high=100)
    dis_train_iterations: int = setting(1, "Its updates for each generator update; 0 freezes it.", low=0, high=100)
    dis_trains_embedding: bool = setting(False, "The discriminator also trains a shared embedding.")
    gan_keep_prob: float = setting(1.0, "Generator's dropout keep rate in them.", low=0.01, high=1)
    dis_keep_prob: float = setting(0.9, "Discriminator's dropout keep rate.", low=0.01, high=1)
    reward: str = setting(
        "sampled",
        "Reward of the sampled token, of every word, or of roll-outs to the end (SeqGAN).",
        choices=("sampled", "full_vocabulary", "monte_carlo"),
    )
    monte_carlo_rollouts: int = setting(2, "Roll-outs from each position.", low=1, high=256)
    rl_discount_rate: float = setting(0.9, "Discount of later rewards.", low=0, high=1)
    baseline_method: str = setting(
        "critic", "What is subtracted from the return.", choices=("critic", "ema", "dis_batch", "leave_one_out", "none")
    )
    baseline_decay: float = setting(0.9, "Decay of the ema baseline.", low=0, high=1)
    num_rollouts: int = setting(1, "Fills of each text in a generator update.", low=1, high=256)
    advantage_clipping: float = setting(5.0, "Limit on the size of an advantage.", low=1e-6)
    likelihood_weight: float = setting(0.0, "Weight of the mle loss on real text in gan.", low=0)
    kl_weight: float = setting(0.0, "Weight of the KL divergence from the starting model.", low=0)
    entropy_weight: float = setting(0.0, "Weight of the entropy bonus.", low=0)
    shuffle_rewards: bool = setting(False, "A control: each fill gets the reward of some other fill.")
    guard_perplexity_ratio: float = setting(
        1.03, "Collapse guard: most that validation perplexity may grow, as a ratio.", low=1
    )
    guard_diversity_drop: float = setting(5.0, "Most points that unique 4-grams may lose.", low=0, high=100)
    guard_patience: int = setting(2, "Failed checks in a row that end gan.", low=1)


@dataclass(frozen=True, kw_only=True)
class Config:
    """All settings of a run. `Config().replace(data_path="my.txt")` sets them by flag name."""

    data: DataConfig = DataConfig()
    model: ModelConfig = ModelConfig()
    training: TrainingConfig = TrainingConfig()
    gan: GanConfig = GanConfig()

    def __post_init__(self) -> None:
        if self.gan.baseline_method == "leave_one_out" and self.gan.num_rollouts < 2:
            raise UserError("--baseline_method=leave_one_out needs --num_rollouts=2 or more.")
        start, length = self.training.curriculum_start, self.training.sequence_length
        if start and length and start > length:
            raise UserError(f"--curriculum_start={start} exceeds --sequence_length={length}.")
        if self.training.jit_compile and self.training.sampled_softmax:
            raise UserError("--jit_compile needs fixed shapes: add --sampled_softmax=0.")

    def run_directory(self) -> Path:
        """`base_directory`, or a folder under `runs/` named after the data."""
        data = self.data
        name = Path(data.data_path).resolve().stem if data.data_set == "text" and data.data_path else data.data_set
        return Path(self.training.base_directory or Path("runs", re.sub(r"[^\w.-]", "_", name)))

    def sections(self) -> dict[str, Settings]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def values(self) -> dict[str, Any]:
        """Every setting by its flag name."""
        return {k: v for part in self.sections().values() for k, v in vars(part).items()}

    def replace(self, **values: Any) -> "Config":
        """A copy with the named settings changed, whichever section they are in."""
        known = self.values()
        for name in values.keys() - known.keys():
            near = "".join(f" Did you mean {n}?" for n in difflib.get_close_matches(name, known, 1))
            raise UserError(f"There is no setting called {name}.{near}")
        sections: dict[str, Any] = {
            name: dataclasses.replace(part, **{k: v for k, v in values.items() if k in vars(part)})
            for name, part in self.sections().items()
        }
        return Config(**sections)


def settled(value: Value | None) -> Value:
    """An automatic setting, at a point where the recipe has filled it in."""
    assert value is not None
    return value
