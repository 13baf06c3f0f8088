PYTHON ?= python3
BIN := .venv/bin
# Compiling every installed module takes minutes, so Python compiles just those that are imported, and keeps them.
INSTALL := $(BIN)/pip install -q --no-compile -c constraints.txt
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo quick test

demo: .venv/product
	$(BIN)/fedpact demo

quick: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/pytest -q -n 2 --dist worksteal -m "not slow"

test: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q -n 2 --dist worksteal

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/product: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e .
	touch $@

.venv/tools: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e ".[dev,dask,flwr,onnx,timm,torch]"
	touch .venv/product $@
