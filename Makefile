PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt
# pip leaves an editable project uncompiled, which slows every start where Python may not write.
COMPILE := $(BIN)/python -m compileall -q engine actions

.PHONY: demo test test-slow test-spark lint bench campaign servers

demo: .venv/.installed
	$(BIN)/ruleweir demo

test: .venv/.dev-installed servers
	$(BIN)/pytest --numprocesses 3 --dist worksteal -m "not slow" $(ARGS)

test-slow: .venv/.dev-installed servers
	$(BIN)/pytest --numprocesses 2 -m slow $(ARGS)

test-spark: .venv/.dev-installed servers
	$(INSTALL) --editable '.[spark]'
	$(BIN)/pytest tests/spark

lint: .venv/.dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform darwin --cache-dir .mypy_cache/darwin
	$(BIN)/lint-imports

bench: .venv/.dev-installed servers
	$(BIN)/python -m benchmarks $(ARGS)

campaign: .venv/.dev-installed servers
	$(BIN)/python -m tests.campaign $(ARGS)

servers:
	scripts/install-servers

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Ruleweir needs Python 3.11 or later: make PYTHON=python3.11")'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || scripts/install-packages python3-venv
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	$(COMPILE)
	touch $@

.venv/.dev-installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[dev]'
	@# chdb reads tables in the tests. It needs no pandas there, which pyarrow would load into every engine.
	$(INSTALL) --no-deps chdb-core
	$(COMPILE)
	touch $@ .venv/.installed
