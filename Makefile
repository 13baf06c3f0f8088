PYTHON ?= python3
BIN := .venv/bin
# Compiling every installed module takes minutes, so Python compiles just those that are imported, and keeps them.
INSTALL := $(BIN)/pip install -q --no-compile -c constraints.txt
unexport PYTHONDONTWRITEBYTECODE
PYTEST := $(BIN)/pytest -q --dist worksteal

.PHONY: demo docs quick test lint types tests

demo: .venv/product
	$(BIN)/fedpact demo

# The manual as a site, in site/. A broken link or anchor, or a page that the navigation lacks, is an error.
docs: .venv/tools
	$(BIN)/mkdocs build

quick: lint
	$(PYTEST) -n 2 -m "not slow"

test: lint docs
	$(BIN)/ruff format --check .
	$(MAKE) --no-print-directory -j 2 types tests

lint: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/lint-imports --no-cache --no-logo

types: .venv/tools
	$(BIN)/mypy

tests: .venv/tools
	$(PYTEST) -n 2

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/product: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e .
	touch $@

# uv installs much faster. PyTorch is left to pip, whose settings may choose a build with no GPU libraries.
.venv/tools: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --no-deps torch uv
	$(BIN)/uv pip install -q --python $(BIN)/python -c constraints.txt -e ".[dev,dask,flwr,onnx,sql,timm,torch]"
	touch .venv/product $@
