PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test

demo: .venv/product
	$(BIN)/fedpact demo

test: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q -n 2

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/product: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

.venv/tools: .venv/product
	$(BIN)/pip install -q -c constraints.txt -e ".[dev,dask,flwr]"
	touch $@
