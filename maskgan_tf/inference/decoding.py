"""How to choose among fills. Each field is also a flag of `bin/infill`."""

from dataclasses import dataclass

from maskgan_tf.settings import Settings, setting

MAX_FILLS = 2_000
MAX_GUIDANCE = 100


@dataclass(frozen=True, kw_only=True)
class Sampling(Settings):
    temperature: float = setting(1.0, "When sampling, lower is safer and duller.", low=0.001, high=100)
    top_k: int = setting(0, "Sample among the k likeliest words; 0 for all.", low=0, high=2**31 - 1)
    top_p: float = setting(1.0, "Sample among the likeliest words that hold this share.", low=1e-6, high=1)
    seed: int | None = setting(None, "Makes sampling repeatable.", low=0, high=2**31 - 1)
    label: str | None = setting(None, "The class to write for, if the model was trained with labels.")
    allow: tuple[str, ...] = setting((), "The only words that may be used, separated by commas.")
    ban: tuple[str, ...] = setting((), "Words that may not be used, separated by commas.")


@dataclass(frozen=True, kw_only=True)
class Decoding(Sampling):
    num_fills: int = setting(1, "Fills for each text.", low=1, high=MAX_FILLS)
    decode: str | None = setting(
        None,
        "How to search (auto: beam; sample if temperature, top_k or top_p is set).",
        choices=("beam", "sample", "greedy"),
    )
    beam_size: int = setting(8, "Hypotheses that beam search keeps; at least num_fills.", low=1, high=MAX_FILLS)
    blank: str | None = setting(None, "A marker to use in place of <m> and ___.")
    rerank: float = setting(0.0, "Add this many times the discriminator's logits to each score.", low=0)

    @property
    def method(self) -> str:
        return self.decode or ("beam" if (self.temperature, self.top_k, self.top_p) == (1, 0, 1) else "sample")
