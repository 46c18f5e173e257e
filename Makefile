PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
READY := $(VENV)/.installed

.PHONY: demo test test-slow test-pycuda bench setup

# Fetches MiniLM, optimises it for 128 tokens, and prints the speed-up.
demo: $(READY)
	$(BIN)/tc-onnx optimize "$$($(BIN)/python models/minilm.py)" -o minilm.tc --dim batch_size=1 --dim sequence_length=128

test: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest

# Downloads MiniLM, and installs the package into fresh environments.
test-slow: $(READY)
	$(BIN)/pytest -m slow

# Builds PyCUDA from source, which needs a CUDA toolkit and some minutes, and runs the GPU tests through it.
test-pycuda: $(READY)
	$(BIN)/python tests/gpu/install_pycuda.py
	$(BIN)/pytest tests/gpu --driver pycuda

# Prints the figures in docs/performance.md. Run nothing else meanwhile.
bench: $(READY)
	$(BIN)/python -m benchmarks.minilm
	$(BIN)/python -m benchmarks.small_graph

setup: $(READY)

$(READY): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@
