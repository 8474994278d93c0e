PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo install test test-all

demo: install
	bin/train --flagfile=demo.flags --base_directory=runs/demo
	bin/infill --model=runs/demo "This function ___ a new ___ of the given object."
	@echo "The run is in $(CURDIR)/runs/demo"
	@echo "To try it in your browser: bin/serve --model=runs/demo"

install: .venv/installed

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q -n 2 --dist loadfile -m "not slow"

test-all: test
	$(BIN)/pytest -q -n 2 -m slow
	tests/install.sh

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: setup.py | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[sweep]"
	touch $@

.venv/installed-dev: setup.py | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@ .venv/installed
