PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lock bundled-model

demo: .venv/installed
	$(BIN)/fadeproof audit

test: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest

.venv/installed: requirements.lock pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements.lock --editable '.[dev]'
	touch $@

# Pin what is installed now. torch's local suffix (+cpu) is not on PyPI, so it is dropped.
lock:
	$(BIN)/pip freeze --exclude-editable | sed 's/+cpu$$//' > requirements.lock
