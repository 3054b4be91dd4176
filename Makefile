PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint benchmark setup

demo: setup
	$(BIN)/hetlab train dataset=demo

test: .venv/.launchers
	$(BIN)/pytest -n auto --maxprocesses 4

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

benchmark: setup
	$(BIN)/python benchmarks/epoch.py

setup: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

# Ray is a large download, which only the tests need.
.venv/.launchers: .venv/.installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[joblib,ray,submitit]"
	touch $@
