PYTHON ?= python3.11
BIN := .venv/bin

.PHONY: train test lint drill setup

train: .venv/.installed
	$(BIN)/rondel train $(ARGS)

test: .venv/.installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

drill: .venv/.installed-dev
	$(BIN)/python -m tests.drills.faults $(ARGS)

setup: .venv/.installed-dev

.venv/.installed: pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --requirement requirements.txt --editable .
	touch $@

.venv/.installed-dev: .venv/.installed requirements-dev.txt
	$(BIN)/pip install --quiet --no-compile --requirement requirements-dev.txt --editable '.[dev]'
	touch $@
