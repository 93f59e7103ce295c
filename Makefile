PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: quickstart test test-slow lint bench evidence rerun-evidence

quickstart: .venv/has-syllabi
	$(BIN)/syllabi run quickstart

test: .venv/has-dev
	$(BIN)/pytest -n auto --dist loadfile -m "not slow"

test-slow: .venv/has-dev
	$(BIN)/pytest -m slow

lint: .venv/has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

bench: .venv/has-dev
	$(BIN)/python bench/speed.py

evidence: .venv/has-syllabi
	$(BIN)/python -m evidence.build

rerun-evidence: .venv/has-syllabi
	$(BIN)/python -m evidence.rerun

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("syllabi needs Python 3.11 or later. Name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/has-syllabi: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	@touch $@

.venv/has-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev]'
	@touch $@ .venv/has-syllabi
