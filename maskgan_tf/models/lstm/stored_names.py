"""The names that run folders of format 1 gave this family's arrays."""

import re

# They also match inside the names of an optimizer's moments and of the anchor's weights.
_RENAMES = (
    (r"(generator|discriminator)\.(encoder|decoder|readout|leftwards|filters|mix)\b", r"\1.trunk.\2"),
    (r"\.decoder\.lstm\.", ".decoder."),
    (r"\.(\d+)\.(kernel|recurrent|bias)\b", r".cells.\1.\2"),
    (r"\.filters\.(\d)", lambda match: f".filters.{int(match[1]) - 2}"),
)


def current(name: str) -> str:
    for pattern, replacement in _RENAMES:
        name = re.sub(pattern, replacement, name)
    return name
