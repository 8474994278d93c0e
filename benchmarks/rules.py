"""The reward function of `docs/rewards.md`."""


def transfer_question(texts: list[str]) -> list[float]:
    return [float("transfer" in text.lower() and text.endswith("?")) for text in texts]
