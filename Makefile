# The first of these that is new enough makes .venv. To choose another, run `make PYTHON=/path/to/python`.
PYTHON ?= python3 python3.14 python3.13 python3.12 python3.11 python
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
PYTEST := $(BIN)/pytest -n logical --dist worksteal
# The markers that `make check` leaves out. pyproject.toml describes them.
SLOW := browser or claude_code or cluster or install or local_model or other_agents or slow

.PHONY: demo check test lint generate snapshots

demo: .venv/demo-ready
	$(BIN)/skill-lift run skills/team-facts --agent local --runs 1

check: .venv/test-ready
	$(PYTEST) -m 'not ($(SLOW))' $(ARGS)

test: .venv/test-ready lint
	$(PYTEST) $(ARGS)

lint: .venv/test-ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

generate: .venv/test-ready
	$(BIN)/python tools/generate.py

snapshots: .venv/test-ready
	$(BIN)/pytest tests/snapshots --snapshot-update

$(BIN)/python:
	@for python in $(PYTHON); do \
		if "$$python" -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then \
			echo "$$python -m venv .venv"; exec "$$python" -m venv .venv; \
		fi; \
	done; \
	echo "skill-lift needs Python 3.11 or later, with its venv module (python3-venv on Debian and Ubuntu)." >&2; \
	echo "Tried: $(PYTHON). Install one, or name it: make PYTHON=/path/to/python" >&2; \
	exit 1

.venv/demo-ready: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[local]'
	touch $@

.venv/test-ready: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[local,cluster,otel,documents,dev]'
	touch $@
