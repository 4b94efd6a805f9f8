# The first supported Python that runs. `make PYTHON=...` chooses another.
PYTHONS := python3.11 python3.12 python3.13
PYTHON ?= $(or $(shell for p in $(PYTHONS); do $$p -c '' 2>/dev/null && echo $$p && break; done), \
	$(error Rondel needs one of $(PYTHONS) on PATH))
BIN := .venv/bin

OLDEST_RAY := 2.58.0

.PHONY: train test test-oldest-ray lint drill setup

train: .venv/.installed
	$(BIN)/rondel train $(ARGS)

test: .venv/.installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

# A whole run on a private Ray, or the tests in ARGS.
test-oldest-ray: .venv/ray-$(OLDEST_RAY)
	PYTHONPATH=$(CURDIR)/$< $(BIN)/pytest $(or $(ARGS),tests/cluster/runtime/test_own_ray.py -k installed)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

drill: .venv/.installed-dev
	$(BIN)/python -m tests.drills.faults $(ARGS)
	$(BIN)/pytest -m drill

setup: .venv/.installed-dev .venv/ray-$(OLDEST_RAY)

.venv/ray-%: | .venv/.installed-dev
	$(BIN)/pip install --quiet --no-compile --no-deps --target $@ ray==$*

.venv/.installed: pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --requirement requirements.txt --editable .
	touch $@

.venv/.installed-dev: .venv/.installed requirements-dev.txt
	$(BIN)/pip install --quiet --no-compile --requirement requirements-dev.txt --editable '.[dev]'
	touch $@
