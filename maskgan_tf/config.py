"""The settings of a training run. Each is also a flag of `bin/train`.

A default of None means "auto": the value is chosen once the corpus is known.
"""

import dataclasses
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from maskgan_tf.data.settings import DataConfig
from maskgan_tf.errors import UserError, nearest
from maskgan_tf.models import families
from maskgan_tf.models.families import FamilySettings
from maskgan_tf.settings import FROM_FILE, Settings, setting

STAGES = ("lm", "mle", "dis", "gan")
MASK_STRATEGIES = ("mixed", "sparse", "random", "contiguous", "all")
MAX_SEQUENCE_LENGTH = 1_000
FUNCTION_SECONDS = 60.0


@dataclass(frozen=True, kw_only=True)
class TrainingConfig(Settings):
    """What to train, for how long, and on what hardware."""

    base_directory: str | None = setting(None, "The folder for the model and its logs (auto: runs/NAME_OF_THE_DATA).")
    description: str | None = setting(None, "A sentence for the model's card, on what it was trained on and for.")
    stages: tuple[str, ...] = setting(
        STAGES,
        "What to train: lm, to continue text; mle, to fill blanks; dis, a discriminator that tells fills from real "
        "text; gan, the fills against that discriminator.",
        choices=STAGES,
    )
    init_from: str | None = setting(
        None, "A model to start from, with its vocabulary: a run folder, a .maskgan file, or hf://NAME."
    )
    init_stage: str | None = setting(None, "Which stage's model --init_from takes (auto: the last).", choices=STAGES)
    lm_steps: int | None = setting(None, "Steps of learning to continue text, the lm stage.", low=0)
    mle_steps: int | None = setting(None, "Steps of learning to fill blanks, the mle stage. It matters most.", low=0)
    dis_steps: int | None = setting(None, "Steps of learning to tell fills from real text, the dis stage.", low=0)
    gan_steps: int | None = setting(None, "Steps of adversarial training, the gan stage.", low=0)
    max_minutes: float | None = setting(None, "End within this time, by giving each stage a share of it.", low=0.001)
    seed: int = setting(0, "Seed of weights, batches, blanks and samples.", low=0, high=2**31 - 1)
    batch_size: int | None = setting(None, "Texts in one training step, over all devices.", low=1, high=65_536)
    sequence_length: int | None = setting(
        None, "Tokens that the model reads at once: its window.", low=2, high=MAX_SEQUENCE_LENGTH
    )
    carry_state: bool = setting(True, "In one running text, let the model read what comes before each window.")
    mask_strategy: str = setting(
        "mixed",
        "Where the blanks go in training: scattered (random), in one span (contiguous), everywhere (all), a mix that "
        "suits every use (mixed), or a mix with few blanks (sparse, which --pretrained chooses).",
        choices=MASK_STRATEGIES,
    )
    is_present_rate: float = setting(0.5, "Share of tokens that stay visible in training.", low=0, high=0.99)
    is_present_rate_decay: float = setting(
        0.0, "Share of --is_present_rate that is lost with each pass over the text.", low=0, high=1
    )
    curriculum_start: int | None = setting(
        None,
        "Begin with windows of this many tokens, and lengthen them as learning levels off (auto: full length).",
        low=2,
        high=MAX_SEQUENCE_LENGTH,
    )
    curriculum_window: int = setting(
        50, "Steps averaged to judge whether learning has levelled off, for --curriculum_start.", low=1
    )
    optimizer: str = setting("adam", "The optimizer of the generator, which fills the blanks.", choices=("adam", "sgd"))
    learning_rate: float | None = setting(None, "Highest learning rate in the lm and mle stages.", low=0, high=100)
    schedule: str = setting(
        "linear",
        "How the learning rate moves in the lm and mle stages. linear rises, holds, then falls to zero.",
        choices=("linear", "constant"),
    )
    learning_rate_decay: float = setting(
        1.0, "Multiply the generator's learning rate by this at each step.", low=0.001, high=1
    )
    learning_rate_decay_start: int = setting(0, "The step from which --learning_rate_decay applies.", low=0)
    weight_decay: float | None = setting(None, "Decoupled weight decay in the lm and mle stages.", low=0, high=10)
    grad_clipping: float = setting(1.0, "Limit on the global norm of each gradient.", low=1e-6)
    gen_keep_prob: float | None = setting(
        None, "Share of the generator's units that dropout keeps in the lm and mle stages.", low=0.01, high=1
    )
    sampled_softmax: int | None = setting(
        None, "Speed up the lm and mle stages by scoring only N common and N other words; 0 scores all.", low=0
    )
    validate_every: int | None = setting(None, "Steps between checks on held-out text.", low=1)
    validation_tokens: int = setting(20_000, "Most tokens that one check on held-out text reads.", low=100)
    patience: int = setting(4, "End the lm or mle stage after this many checks with no gain; 0 never does.", low=0)
    checkpoint_every: int = setting(250, "Steps between the checkpoints that training resumes from.", low=1)
    log_every: int = setting(20, "Steps between entries in metrics.jsonl and TensorBoard.", low=1)
    precision: str = setting("auto", "The number format of matrix products.", choices=("auto", "float32", "bfloat16"))
    jit_compile: bool = setting(False, "Compile the training steps with XLA at fixed shapes, for accelerators.")
    profile: bool = setting(False, "Trace a few steps of each stage, to view in TensorBoard after: pip install xprof.")
    strategy: str = setting(
        "single",
        "Train on one device, on every GPU of this machine, or on the machines that TF_CONFIG lists.",
        choices=("single", "mirrored", "multi_worker"),
    )
    worker_timeout: float = setting(120.0, "Seconds that --strategy=multi_worker waits for its peers to start.", low=1)


@dataclass(frozen=True, kw_only=True)
class GanConfig(Settings):
    """The dis and gan stages: a discriminator rewards fills that look real, and a critic predicts those rewards."""

    gan_batch_size: int | None = setting(
        None, "Texts in one step of the dis and gan stages (auto: --batch_size).", low=1, high=65_536
    )
    gan_learning_rate: float = setting(5e-5, "The generator's learning rate in the gan stage.", low=0, high=100)
    dis_learning_rate: float = setting(1e-3, "The discriminator's learning rate.", low=0, high=100)
    critic_learning_rate: float = setting(
        1e-3, "The learning rate of the critic, which predicts rewards.", low=0, high=100
    )
    dis_train_iterations: int = setting(
        1, "Updates of the discriminator for each one of the generator; 0 freezes it.", low=0, high=100
    )
    dis_trains_embedding: bool = setting(False, "Let the discriminator train an embedding that the generator shares.")
    gan_keep_prob: float = setting(
        1.0, "Share of the generator's units that dropout keeps in the dis and gan stages.", low=0.01, high=1
    )
    dis_keep_prob: float = setting(0.9, "Share of the discriminator's units that dropout keeps.", low=0.01, high=1)
    reward: str = setting(
        "sampled",
        "What the discriminator rewards: the sampled token, every word at once, or completions of the text (SeqGAN). "
        "A file holds a reward of your own.",
        choices=("sampled", "full_vocabulary", "monte_carlo", FROM_FILE),
    )
    monte_carlo_rollouts: int = setting(
        2, "Completions of the text from each position, for --reward=monte_carlo.", low=1, high=256
    )
    rl_discount_rate: float = setting(0.9, "How much a reward one token later counts towards a fill.", low=0, high=1)
    baseline_method: str = setting(
        "critic",
        "The estimate that is subtracted from a fill's rewards, to steady the gradient.",
        choices=("critic", "corrected_critic", "ema", "dis_batch", "leave_one_out", "none"),
    )
    baseline_decay: float = setting(0.9, "Decay of the moving average in --baseline_method=ema.", low=0, high=1)
    num_rollouts: int = setting(1, "Fills of each text in one update of the generator.", low=1, high=256)
    advantage_clipping: float = setting(
        5.0, "Limit on how far a fill's rewards count above or below the baseline.", low=1e-6
    )
    likelihood_weight: float = setting(0.0, "Weight of learning from real text during the gan stage.", low=0)
    kl_weight: float = setting(
        0.0, "Weight of staying near the starting model during the gan stage, by KL divergence.", low=0
    )
    entropy_weight: float = setting(0.0, "Weight of a bonus for varied fills during the gan stage.", low=0)
    shuffle_rewards: bool = setting(False, "A control for experiments: give each fill the reward of some other fill.")
    guard_perplexity_ratio: float = setting(
        1.03, "The gan stage keeps no model whose held-out perplexity has grown by more than this ratio.", low=1
    )
    guard_diversity_drop: float = setting(
        5.0,
        "The gan stage keeps no model whose share of unique 4-grams has lost more points than this.",
        low=0,
        high=100,
    )
    guard_patience: int = setting(2, "End the gan stage after this many checks in a row that kept no model.", low=1)
    # A run is trained towards a reward function if it has this weight. The function itself is no setting, so that
    # nothing that is stored can name it.
    reward_weight: float | None = setting(
        None, "Weight of the scores of --reward_function, once they are scaled to a spread of 1 (auto: 1).", low=1e-6
    )
    dis_reward_weight: float = setting(
        0.1, "Weight of the discriminator's reward for each token, beside --reward_function's for the text.", low=0
    )
    whole_text_share: float | None = setting(
        None,
        "Share of the texts for --reward_function that the model writes whole; in the rest it fills blanks "
        "(auto: half; none if you choose a --mask_strategy).",
        low=0,
        high=1,
    )
    reward_timeout: float = setting(
        FUNCTION_SECONDS, "Seconds that --reward_function may take for one batch of texts.", low=0.01, high=1_000_000
    )
    guard_variety_share: float = setting(
        0.25,
        "With --reward_function, the gan stage keeps no model that has less than this share of its first variety.",
        low=0,
        high=1,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.reward_weight and self.dis_train_iterations > 1:
            raise UserError("With --reward_function, --dis_train_iterations is 1, or 0 to freeze the discriminator.")


@dataclass(frozen=True, kw_only=True)
class Config:
    """All settings of a run. `Config().replace(data_path="my.txt")` sets them by flag name.

    Attributes:
        model: the settings of one family of models. Naming a setting of another family switches to it.
        given: the settings that were named, as opposed to left at their defaults.
    """

    data: DataConfig = DataConfig()
    model: FamilySettings = field(default_factory=lambda: families.settings_classes()[0]())
    training: TrainingConfig = TrainingConfig()
    gan: GanConfig = GanConfig()
    given: frozenset[str] = field(default=frozenset(), compare=False, repr=False)

    def __new__(cls, *sections: Any, **values: Any) -> "Config":
        misplaced = [name for name, value in values.items() if name != "given" and not isinstance(value, Settings)]
        misplaced += values.keys() - {each.name for each in dataclasses.fields(cls)}
        if sections or misplaced:
            name = next((name for name in misplaced if name in cls.fields()), "data_path")
            raise UserError(
                f"Config takes whole sections by name. To give a setting, write Config().replace({name}=...)."
            )
        return super().__new__(cls)

    def __post_init__(self) -> None:
        start = self.training.curriculum_start
        length = self.training.sequence_length
        if start and length and start > length:
            raise UserError(f"--curriculum_start={start} exceeds --sequence_length={length}.")
        if self.training.jit_compile and self.model.has_published_discriminator:
            raise UserError("A published discriminator reads strings, which XLA cannot. Leave out --jit_compile.")
        if self.training.jit_compile and self.training.sampled_softmax:
            raise UserError("--jit_compile needs fixed shapes: add --sampled_softmax=0.")

    @staticmethod
    def groups() -> list[type[Settings]]:
        """The classes that declare settings."""
        return [DataConfig, TrainingConfig, *families.settings_classes(), GanConfig]

    @staticmethod
    def fields() -> dict[str, dataclasses.Field]:
        """The declaration of every setting, those of all families included."""
        return {each.name: each for group in Config.groups() for each in dataclasses.fields(group)}

    def run_directory(self) -> Path:
        """`base_directory`, or a folder under `runs/` named after the data."""
        if self.training.base_directory:
            return Path(self.training.base_directory)
        name = self.data.data_set
        if name == "text" and self.data.data_path:
            name = Path(self.data.data_path).resolve().stem
        return Path("runs", re.sub(r"[^\w.-]", "_", name))

    def sections(self) -> dict[str, Settings]:
        return {"data": self.data, "model": self.model, "training": self.training, "gan": self.gan}

    def values(self) -> dict[str, Any]:
        """Every setting that applies to this run, by its flag name."""
        return {name: value for section in self.sections().values() for name, value in vars(section).items()}

    def given_values(self) -> dict[str, Any]:
        """What the user set: the settings that were named, and any others that differ from their defaults.

        None is never among them, as it leaves a setting open.
        """
        defaults = {
            each.name: each.default for section in self.sections().values() for each in dataclasses.fields(section)
        }
        values = {name: value for name, value in self.values().items() if value is not None}
        return {name: value for name, value in values.items() if name in self.given or value != defaults[name]}

    def replace(self, **values: Any) -> "Config":
        """A copy with the named settings changed, whichever section they are in.

        >>> Config().replace(batch_size=16).training.batch_size
        16
        """
        known = self.fields()
        for name in values.keys() - known.keys():
            raise UserError(f"There is no setting called {name}.{nearest(name, known)}")
        given = self.given | values.keys()
        sections: dict[str, Any] = self.sections() | {"model": families.switched(self.model, given)}
        for title, section in sections.items():
            changes = {name: value for name, value in values.items() if name in vars(section)}
            sections[title] = dataclasses.replace(section, **changes)
        return Config(**sections, given=frozenset(given))
