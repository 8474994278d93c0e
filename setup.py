import re
from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).parent
SWEEP = ["optuna>=5.1,<6"]

setup(
    name="maskgan_tf",
    version=re.findall(r'__version__ = "(.+)"', (HERE / "maskgan_tf" / "__init__.py").read_text("utf-8"))[0],
    description="MaskGAN for TensorFlow 2: train a fill-in-the-blank model on your own text",
    long_description=(HERE / "README.md").read_text("utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    license_files=["LICENSE"],
    python_requires=">=3.11",
    packages=find_packages(include=["maskgan_tf*"]),
    package_data={"maskgan_tf": ["py.typed", "cli/recipes/*", "evaluation/pages/*.html", "serving/playground/**/*"]},
    entry_points={"console_scripts": ["maskgan = maskgan_tf.cli.main:main"]},
    # Each range starts at the release that the tests ran on. The first three move together.
    install_requires=[
        "tensorflow>=2.22.1,<2.23",
        "tensorflow-text>=2.22,<2.23",
        "tensorboard>=2.22,<2.23",
        "tensorflow-datasets>=4.9.10,<4.10",
        "importlib_resources>=7.1,<8",  # TFDS needs it and does not say so.
        "keras>=3.16,<4",
        "absl-py>=2.5,<3",
        "numpy>=2.4,<3",
        "fastapi>=0.169,<1",
        "filelock>=4.7,<5",
        "huggingface_hub>=2.8,<3",
        "jinja2>=3.1,<4",
        "matplotlib>=3.11,<4",
        "openpyxl>=3.1.5,<4",
        "pyarrow>=27,<28",
        "pydantic>=2.14,<3",
        "requests>=2.34,<3",
        "sacrebleu>=2.6,<3",
        "safetensors>=0.8,<0.9",
        "starlette>=1.11,<2",
        "tqdm>=4.70,<5",
        "uvicorn>=0.58,<1",
    ],
    extras_require={
        "gpu": ["tensorflow[and-cuda]>=2.22.1,<2.23"],
        "sweep": SWEEP,
        "dev": [
            *SWEEP,
            "hypothesis>=6.179,<7",
            "mypy>=2.5,<2.6",
            "playwright>=1.66,<2",
            "psutil>=7.2,<8",
            "pytest>=9.2,<10",
            "pytest-xdist>=3.9,<4",
            "ruff>=0.17.8,<0.18",
            "schemathesis>=4.32,<5",
        ],
    },
    options={"build": {"build_base": ".build"}},  # `build` is `BUILD` on a disk that ignores case.
)
