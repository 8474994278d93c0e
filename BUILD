# Bazel uses the python3 on PATH and its packages: run `make install` and activate .venv first.
load("@rules_python//python:defs.bzl", "py_binary", "py_library", "py_test")

py_library(
    name = "maskgan_lib",
    srcs = glob(["maskgan_tf/**/*.py"]),
    data = glob([
        "maskgan_tf/cli/recipes/*",
        "maskgan_tf/evaluation/pages/*.html",
        "maskgan_tf/inference/correction/weights.json",
        "maskgan_tf/serving/playground/**",
    ]),
    imports = ["."],
    visibility = ["//visibility:public"],
)

[
    py_binary(
        name = command,
        srcs = ["maskgan_tf/__main__.py"],
        args = [] if command == "maskgan" else [command],
        legacy_create_init = False,
        main = "maskgan_tf/__main__.py",
        deps = [":maskgan_lib"],
    )
    for command in [path[len("bin/"):] for path in glob(["bin/*"])]
]

TEST_FOLDERS = {path.split("/")[1]: None for path in glob(["tests/*/test_*.py"])}

[
    py_test(
        name = part.replace("test_", "").replace(".py", "") + "_test",
        size = "large",
        srcs = glob([
            "benchmarks/**/*.py",
            "tests/**/*.py",
        ]),
        args = ["tests/" + part],
        data = glob(
            [
                "*.md",
                "bin/*",
                "docs/**",
                "pyproject.toml",
                "tests/**",
            ],
            exclude = [
                "**/*.py",
                "**/*.pyc",
            ],
        ),
        legacy_create_init = False,
        main = "tests/bazel_main.py",
        deps = [":maskgan_lib"],
    )
    for part in list(TEST_FOLDERS) + [path[len("tests/"):] for path in glob(["tests/test_*.py"])]
]
