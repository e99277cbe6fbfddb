# Each target sets up what it needs in .venv, so a fresh clone needs only Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint corrfunc benchmark

demo: .venv/product
	$(BIN)/popengine demo

test: .venv/test-tools
	$(BIN)/pytest

lint: .venv/test-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Corrfunc is built from source, and needs a C compiler and GSL.
corrfunc: .venv/corrfunc

benchmark: .venv/corrfunc
	$(BIN)/python -m benchmarks.peers

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/product: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/test-tools: .venv/product
	$(BIN)/python -m pip install --quiet --editable '.[test]'
	touch $@

.venv/corrfunc: .venv/product
	$(BIN)/python -m pip install --quiet --editable '.[corrfunc]'
	touch $@
