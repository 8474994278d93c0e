import re
from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).parent
SWEEP = ["optuna>=5.1,<5.2", "scipy>=1.11"]
CHECKERS = ["codespell>=2.4,<3", "psutil>=7.2,<8"]  # For the tests and the benchmarks.

setup(
    name="maskgan_tf",
    version=re.findall(r'__version__ = "(.+)"', (HERE / "maskgan_tf" / "__init__.py").read_text("utf-8"))[0],
    description="MaskGAN for TensorFlow 2: train a fill-in-the-blank model on your own text",
    long_description=(HERE / "README.md").read_text("utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    license_files=["LICENSE"],
    python_requires=">=3.11,<3.15",  # TensorFlow has wheels for these. The Makefile and tests/install.sh repeat them.
    packages=find_packages(include=["maskgan_tf*"]),
    package_data={
        "maskgan_tf": [
            "py.typed",
            "cli/recipes/*",
            "evaluation/pages/*.html",
            "serving/playground/**/*",
            "inference/correction/*.json",
        ]
    },
    entry_points={"console_scripts": ["maskgan = maskgan_tf.cli.main:main"]},
    # Each range is the minor release that the tests ran on. Newer ones have broken TensorFlow, as NumPy 2.6 does.
    # Run tests/install.sh after changing one. The first three move together.
    install_requires=[
        "tensorflow>=2.22.1,<2.23",
        "tensorflow-text>=2.22,<2.23",
        "tensorboard>=2.22,<2.23",
        "tensorflow-datasets>=4.9.10,<4.10",
        "importlib_resources>=7.1,<7.2",  # TFDS needs it and does not say so.
        "keras>=3.16,<3.17",
        "absl-py>=2.5,<2.6",
        "numpy>=2.4,<2.5",
        "faker>=40.83,<41",
        "fastapi>=0.170,<0.171",
        "filelock>=4.7,<4.8",
        "huggingface_hub>=2.8,<2.9",
        "jinja2>=3.1,<3.2",
        "matplotlib>=3.11,<3.12",
        "openpyxl>=3.1.5,<3.2",
        "phonenumbers>=9.0.46,<10",
        "pyarrow>=27,<28",
        "pydantic>=2.14,<2.15",
        "pyromark>=0.10.3,<0.11",
        "rapidfuzz>=4.0.1,<5",
        "regex>=2026.12,<2027",
        "requests>=2.34,<2.35",
        "sacrebleu>=2.6,<2.7",
        "safetensors>=0.8,<0.9",
        "scikit-learn>=1.9,<1.10",
        "simplemma>=2.0,<2.1",
        "starlette>=1.11,<1.12",
        "tqdm>=4.70,<4.71",
        "uvicorn>=0.58,<0.59",
        "webencodings>=0.6.1,<0.7",
        "wordfreq>=3.1.1,<3.2",
    ],
    extras_require={
        "gpu": ["tensorflow[and-cuda]>=2.22.1,<2.23"],
        "sweep": SWEEP,
        "results": [*CHECKERS, "rdkit>=2026.9,<2027"],
        "dev": [
            *SWEEP,
            *CHECKERS,
            "axe-playwright-python>=0.1.8,<0.2",
            "hypothesis>=6.179,<7",
            "datasets>=5.2,<6",
            "ipykernel>=7.4,<8",
            "mypy>=2.5,<2.6",
            "nbclient>=0.11,<0.12",
            "pandas>=3.1,<4",
            "playwright>=1.66,<2",
            "pytest>=9.2,<10",
            "pytest-xdist>=3.9,<4",
            "ruff>=0.17.8,<0.18",
            "schemathesis>=4.32,<5",
            "trustme>=1.2,<2",
        ],
    },
    options={"build": {"build_base": ".build"}},  # `build` is `BUILD` on a disk that ignores case.
)
