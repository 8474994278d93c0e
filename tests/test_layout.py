import ast
import re

import pytest

from maskgan_tf import Config, UserError
from tests.helpers import ROOT

TIERS = [
    {"settings", "errors", "files"},
    {"text"},
    {"data"},
    {"models"},
    {"config", "decoding"},
    {"objectives", "store"},
    {"inference"},
    {"evaluation", "serving"},
    {"training"},
    {"tuning", "compat"},
    {"cli", "__main__", "__init__"},
]


def imports():
    for path in (ROOT / "maskgan_tf").rglob("*.py"):
        part = path.relative_to(ROOT / "maskgan_tf").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom):
                yield from ((part, f"{node.module}.{alias.name}") for alias in node.names)
            elif isinstance(node, ast.Import):
                yield from ((part, alias.name) for alias in node.names)


def test_imports_go_one_way():
    tier = {name: number for number, names in enumerate(TIERS) for name in names}
    inner = [(part, name.split(".")[1]) for part, name in imports() if name.startswith("maskgan_tf.")]
    assert len(inner) > 100
    assert [(part, other) for part, other in inner if tier[other] > tier[part]] == []


def test_flags_and_the_originals_quirks_stop_in_cli():
    assert {part for part, name in imports() if name.startswith("absl")} == {"cli"}
    assert {part for part, name in imports() if name.startswith("maskgan_tf.compat")} == {"cli", "compat"}


def test_the_choices_of_flags_are_the_registered_ones():
    from maskgan_tf.data.masking import MASKS
    from maskgan_tf.models.lstm.readouts import ATTENTIONS
    from maskgan_tf.models.lstm.trunks import DISCRIMINATORS
    from maskgan_tf.objectives.baselines import BASELINES
    from maskgan_tf.objectives.rewards import REWARDS
    from maskgan_tf.text.tokenizer import TOKENIZERS

    fields = {k: v for section in Config().sections().values() for k, v in section.__dataclass_fields__.items()}
    registries = {
        "mask_strategy": MASKS,
        "tokenizer": TOKENIZERS,
        "attention": ATTENTIONS,
        "discriminator": DISCRIMINATORS,
        "baseline_method": BASELINES,
        "reward": REWARDS,
    }
    for name, registry in registries.items():
        assert set(fields[name].metadata["choices"]) == set(registry)


@pytest.mark.parametrize(
    "values",
    [
        {"learning_rate": float("nan")},
        {"is_present_rate": 2},
        {"batch_size": 0},
        {"batch_size": "8"},
        {"stages": "lm,gun"},
        {"stages": ""},
        {"vocab_size": 10**7},
        {"tokenizer": "regex"},
        {"baseline_method": "leave_one_out"},
        {"curriculum_start": 30, "sequence_length": 20},
        {"rnn_sise": 3},
    ],
)
def test_impossible_settings_are_refused_by_name(values):
    with pytest.raises(UserError, match=next(iter(values))):
        Config().replace(**values)


def test_links_in_the_docs_lead_somewhere():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    prose = {page: re.sub(r"(?s)```.*?```", "", page.read_text("utf-8")) for page in pages}
    links = [(page, target) for page, text in prose.items() for target in re.findall(r"\]\((?!http)([^)#]+)", text)]
    assert links
    assert [target for page, target in links if not (page.parent / target).exists()] == []
