"""The settings of the adversarial stages."""

from dataclasses import dataclass

from maskgan_tf.errors import UserError
from maskgan_tf.settings import Settings, setting

FUNCTION_SECONDS = 60.0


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
        "What the discriminator rewards: the sampled token, every word at once, or completions of the text (SeqGAN).",
        choices=("sampled", "full_vocabulary", "monte_carlo"),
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
