PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt $(PIP_OPTIONS)

.PHONY: run test test-engine bench lint constraints

run: $(VENV)/.installed
	$(BIN)/leadlift serve --demo $(ARGS)

test: $(VENV)/.installed-test
	$(BIN)/pytest --numprocesses 2 --dist loadgroup $(ARGS)

# Starts no server. On tables this small, threads cost more than they save.
test-engine: $(VENV)/.installed-test
	POLARS_MAX_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal -m 'not slow' tests/engine $(ARGS)

# Needs wrk and curl. ARGS names some of the benchmarks.
bench: $(VENV)/.installed-bench .venv-mlserver/bin/mlserver
	$(BIN)/python -m benchmarks $(ARGS)

# MLServer pins older versions of our own dependencies.
.venv-mlserver/bin/mlserver:
	$(PYTHON) -m venv .venv-mlserver
	.venv-mlserver/bin/pip install --quiet 'mlserver==1.7.*' 'mlserver-sklearn==1.7.*'

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Keeps the pins that still fit; ARGS=--upgrade renews them all.
constraints: $(VENV)/.installed-dev
	$(BIN)/uv pip compile pyproject.toml --extra dev --extra bench --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file constraints.txt $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e .
	touch $@

$(VENV)/.installed-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[$*]'
	touch $@
