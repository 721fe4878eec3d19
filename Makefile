PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint generate

demo: .venv/demo-ready
	$(BIN)/skill-lift run skills/team-facts --agent local --runs 1

test: .venv/test-ready lint
	$(BIN)/pytest -n auto $(ARGS)

lint: .venv/test-ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

generate: .venv/test-ready
	$(BIN)/python tools/generate.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/demo-ready: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[local]'
	touch $@

.venv/test-ready: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[local,cluster,otel,documents,dev]'
	touch $@
