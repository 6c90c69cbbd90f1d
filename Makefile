PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint lint-pages install

demo: install
	$(BIN)/plantbench demo

test: install
	$(BIN)/pytest -q -n 2

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The scripts of the review pages are type-checked by TypeScript, which needs Node.js.
lint-pages:
	npx --yes --package typescript@5.9 tsc --project plantbench/reviewing/pages

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
