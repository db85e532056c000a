PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint tools

demo: .venv/base.installed
	$(BIN)/gateway demo

test: lint tools
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

# Tests that need one of these programs skip, saying so, where it can't be installed.
tools:
	sh ops/install-test-tools.sh

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv

.venv/base.installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(BIN)/uv pip install --python $(BIN)/python --constraint constraints.txt --compile-bytecode --editable .
	touch $@

.venv/dev.installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(BIN)/uv pip install --python $(BIN)/python --constraint constraints.txt --editable '.[dev]'
	touch $@
