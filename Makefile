PYTHON ?= python3
BIN := .venv/bin

# The tests' packages are compiled as they are first imported, which is a small part of them. Python must keep the result.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo install test lint pytest test-quick test-manual test-install results supported-python

demo: install
	bin/train --flagfile=demo.flags --base_directory=runs/demo
	bin/infill --model=runs/demo "An exception is ___ if the file does not ___."
	@echo "The run is in $(CURDIR)/runs/demo"
	@echo "To try it in your browser: bin/serve --model=runs/demo"

install: .venv/installed

test: .venv/installed-dev
	$(MAKE) --jobs=2 --no-print-directory lint pytest

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

pytest: .venv/installed-dev
	$(BIN)/pytest -q -n 2 --dist loadgroup

test-quick: .venv/installed-dev
	$(BIN)/pytest -q -m quick

test-manual: .venv/installed-dev
	$(BIN)/pytest -q -n 2 -m manual

test-install:
	tests/install.sh

# With no CORPORA it lists the tables. TABLES names some of them.
results: .venv/installed-results $(if $(CORPORA),.venv-peers/installed)
	$(BIN)/python -m benchmarks --peer_python=.venv-peers/bin/python $(if $(CORPORA),--corpora="$(CORPORA)") $(TABLES)

# An environment that already exists is checked in place of $(PYTHON).
supported-python:
	@$(or $(wildcard $(BIN)/python),$(PYTHON)) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 14))' || { \
	  echo "MaskGAN needs Python 3.11 to 3.14, so delete any .venv and name one of those, as in: make PYTHON=python3.13" >&2; \
	  exit 1; }

$(BIN)/python: | supported-python
	$(PYTHON) -m venv .venv

.venv/installed: setup.py | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[sweep]"
	touch $@

.venv/installed-dev: setup.py | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile --editable ".[dev]"
	touch $@ .venv/installed

.venv/installed-results: setup.py | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[results]"
	touch $@

# PyTorch has an environment of its own, so that its packages cannot disturb TensorFlow's.
.venv-peers/installed: | $(BIN)/python
	$(BIN)/python -m venv .venv-peers
	.venv-peers/bin/pip install --quiet torch transformers
	touch $@
