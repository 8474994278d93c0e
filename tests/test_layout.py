import ast
import collections
import graphlib
import re

import pytest

from maskgan_tf import Config, UserError
from maskgan_tf.settings import FROM_FILE, PUBLISHED
from tests.helpers import PAGES, ROOT

TIERS = [
    {"settings", "errors", "files", "progress", "user_code"},
    {"text"},
    {"documents"},
    {"data"},
    {"models"},
    {"config", "decoding"},
    {"objectives", "store"},
    {"inference"},
    {"evaluation", "serving"},
    {"training"},
    {"tuning", "compat", "library"},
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


def named_modules(path, modules):
    """Every module of ours that a file imports, at any depth, or names in a string."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield from (
                name if (name := f"{node.module}.{each.name}") in modules else node.module for each in node.names
            )
        elif isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield from re.findall(r"^(maskgan_tf\.[\w.]+)(?::\w+)?$", node.value)


def test_no_imports_form_a_circle_even_in_functions_type_hints_or_strings():
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / "maskgan_tf").rglob("*.py")
    }
    graph = {name: set(named_modules(path, paths)) & paths.keys() - {name} for name, path in paths.items()}
    assert "maskgan_tf.models.lstm.family" in graph["maskgan_tf.models.families"]
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(paths)


def test_no_private_names_of_libraries_and_no_mocks():
    private = r"unittest\.mock|import mock|tensorflow\.python|__internal__|keras\.src|tensorflow_datasets\.core"
    assert [path for path in (ROOT / "maskgan_tf").rglob("*.py") if re.search(private, path.read_text("utf-8"))] == []


def test_only_the_runtime_calls_the_graph_and_no_task_asks_for_the_family():
    folder = ROOT / "maskgan_tf/inference"
    sources = {path.relative_to(folder).as_posix(): path.read_text("utf-8") for path in folder.rglob("*.py")}
    around = {name: source for name, source in sources.items() if not name.startswith("graph/")}
    assert {name for name, source in around.items() if "import tensorflow" in source} == {
        "runtime.py",
        "calibration.py",
    }
    only_there = r"GraphFunction|FillGraph\(|\.reader\b|work\.charge\(|causal_only|is_pretrained"
    assert [name for name, source in around.items() if re.search(only_there, source)] == ["runtime.py"]


def test_each_class_name_has_one_meaning():
    sources = [path.read_text("utf-8") for path in (ROOT / "maskgan_tf").rglob("*.py")]
    names = collections.Counter(name for source in sources for name in re.findall(r"(?m)^class _?(\w+)", source))
    assert [name for name, count in names.items() if count > 1] == ["Infiller"]  # The public one extends the other.


def test_flags_and_the_originals_quirks_stop_in_cli():
    assert {part for part, name in imports() if name.startswith("absl")} == {"cli"}
    assert {part for part, name in imports() if name.startswith("maskgan_tf.compat")} == {"cli", "compat"}


def test_the_choices_of_flags_are_the_registered_ones():
    from maskgan_tf.data.masking import MASKS
    from maskgan_tf.models.lstm.discriminator import DISCRIMINATORS
    from maskgan_tf.models.lstm.readouts import ATTENTIONS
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
        assert set(fields[name].metadata["choices"]) - {PUBLISHED, FROM_FILE} == set(registry)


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
        {"curriculum_start": 30, "sequence_length": 20},
        {"rnn_sise": 3},
    ],
)
def test_impossible_settings_are_refused_by_name(values):
    with pytest.raises(UserError, match=next(iter(values))):
        Config().replace(**values)


def test_links_in_the_docs_lead_somewhere():
    prose = {page: re.sub(r"(?s)```.*?```", "", page.read_text("utf-8")) for page in PAGES}
    links = [
        (page, *link) for page, text in prose.items() for link in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", text)
    ]
    assert links
    assert [target for page, target, _ in links if not (page.parent / target).exists()] == []

    def anchors(page):
        headings = re.findall(r"(?m)^#+ (.*)", prose[page.resolve()])
        return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]

    anchored = [(page.parent / target if target else page, anchor) for page, target, anchor in links if anchor]
    assert [(page.name, anchor) for page, anchor in anchored if anchor not in anchors(page)] == []
