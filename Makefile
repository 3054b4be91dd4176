PYTHON ?= python3
BIN := .venv/bin
# On Linux, PyPI's torch brings 3 GB of CUDA libraries, which only a machine with a card can use.
TORCH ?= $(shell [ "$$(uname)" = Linux ] && ! nvidia-smi -L >/dev/null 2>&1 && echo cpu)
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu
CPU_TORCH := --quiet --no-deps "$(shell grep '^torch==' constraints.txt)+cpu"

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
ifeq ($(TORCH),cpu)
	@$(BIN)/pip install $(CPU_TORCH) 2>/dev/null \
	  || $(BIN)/pip install $(CPU_TORCH) --index-url $(TORCH_INDEX) --retries 0 --timeout 10 2>/dev/null \
	  || echo "No CPU build of torch is within reach, so the usual one is installed."
endif
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

# Ray is a large download, which only the tests need.
.venv/.launchers: .venv/.installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[joblib,ray,submitit]"
	touch $@
