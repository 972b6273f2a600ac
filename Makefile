PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs install

demo: .venv/installed
	@PATH="$(CURDIR)/$(BIN):$$PATH" acclimate demo
	@echo "To have the acclimate command in this shell, first run: . $(BIN)/activate"

test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses logical --maxprocesses 4 --dist worksteal

lint: docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

docs: .venv/installed-dev
	$(BIN)/mkdocs build --strict

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --editable .
	touch $@

# The last step installs Chromium for the tests of the page, if the machine has none.
.venv/installed-dev: .venv/installed
	$(BIN)/pip install --editable ".[dev]"
	$(BIN)/python tests/support/chromium.py
	touch $@
