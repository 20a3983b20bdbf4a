PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/.crawler
	$(BIN)/webcrawl demo

test: .venv/.dev
	$(BIN)/pytest -n auto

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev
	$(BIN)/python benchmarks/peers.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.crawler: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[search]'
	$(BIN)/python -m compileall -q webcrawl/ webcrawl/spiders/ webcrawl/pipelines/
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m compileall -q webcrawl/ webcrawl/spiders/ webcrawl/pipelines/
	touch $@ .venv/.crawler
