PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/.has-test
	$(BIN)/flowvane demo

test: .venv/.has-test
	$(BIN)/pytest

lint: .venv/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/.has-bench
	$(BIN)/python benchmarks/classifier.py
	$(BIN)/python benchmarks/best.py
	$(BIN)/python benchmarks/readers.py
	$(BIN)/python benchmarks/baseline.py
	$(BIN)/python benchmarks/incidents.py
	$(BIN)/python benchmarks/live.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
