# onnxruntime, and two libraries that albumentations needs, have no build for Python 3.15 yet.
VERSION := 3.14
IS_SUPPORTED := -c 'import sys; sys.exit("%d.%d" % sys.version_info[:2] != "$(VERSION)")'
PYTHON ?= $(shell for name in python$(VERSION) python3 python; do \
	$$name $(IS_SUPPORTED) 2>/dev/null && echo $$name && break; done)
BIN := .venv/bin

.PHONY: demo test lint lint-pages install environment

demo: install
	$(BIN)/plantbench demo

test: install
	$(BIN)/pytest -q -n 2 --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The scripts of the review pages are type-checked by TypeScript, which needs Node.js.
lint-pages:
	npx --yes --package typescript@7.1 tsc --project plantbench/reviewing/pages

# A .venv that is broken, or was made with an unsupported Python, is made again.
install:
	@$(BIN)/python $(IS_SUPPORTED) 2>/dev/null && test -x $(BIN)/pip || $(MAKE) --no-print-directory environment
	@$(MAKE) --no-print-directory --silent .venv/installed

environment:
	@test -n "$(PYTHON)" && $(PYTHON) $(IS_SUPPORTED) || { \
		echo "plantbench needs Python $(VERSION). Install it from python.org or with 'uv python install $(VERSION)'," \
		"then run make again, or make PYTHON=/path/to/it." >&2; exit 1; }
	$(PYTHON) -m venv --clear .venv

.venv/installed: pyproject.toml constraints.txt
	@echo "Installing into .venv. The first time, this takes a few minutes."
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
