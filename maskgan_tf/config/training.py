"""The settings of training. A default of None means "auto": it is settled once the corpus is known."""

from dataclasses import dataclass

from maskgan_tf.settings import Settings, setting

STAGES = ("lm", "mle", "dis", "gan")
MASK_STRATEGIES = ("mixed", "sparse", "random", "contiguous", "all")
MAX_SEQUENCE_LENGTH = 1_000


@dataclass(frozen=True, kw_only=True)
class TrainingConfig(Settings):
    """What to train, for how long, and on what hardware."""

    base_directory: str | None = setting(None, "The folder for the model and its logs (auto: runs/NAME_OF_THE_DATA).")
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
    max_minutes: float | None = setting(None, "End within this time, by shortening or skipping stages.", low=0.001)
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
