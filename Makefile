PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
READY := $(VENV)/.installed
BENCH_READY := $(VENV)/.bench-installed
ORT_CPP := .ort-cpp
CARRIED := .gpu-packages
GPU_CHECK_JSON ?= gpu-check.json

.PHONY: demo test test-slow test-deployment fuzz test-onnx operator-table test-pycuda bench gpu-check gpu-packages setup setup-bench

# Fetches MiniLM, optimises it for 128 tokens, and prints the speed-up.
demo: $(READY)
	$(BIN)/tc-onnx optimize "$$($(BIN)/python models/minilm.py)" -o minilm.tc --dim batch_size=1 --dim sequence_length=128

test: $(READY)
	-@if command -v micromamba > /dev/null; then $(MAKE) --silent $(ORT_CPP)/.installed; fi
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n auto --dist worksteal --durations 15

# Downloads models, and installs the package into fresh environments. SmolLM2's tests need `make setup-bench`.
test-slow: $(READY)
	$(BIN)/pytest -m slow

# The C++ example and our declarations of ONNX Runtime's interface, against its real library and header, which
# micromamba fetches. `make test` skips these where there is no micromamba.
test-deployment: $(READY) $(ORT_CPP)/.installed
	$(BIN)/pytest tests/deployment

# Runs each of ONNX's own operator tests through a bundle. CASES="conv pool" keeps those with such names.
test-onnx: $(READY)
	$(BIN)/python -m tests.support.backend $(CASES)

# Writes the table in docs/operators.md.
operator-table: $(READY)
	$(BIN)/python -m tests.support.operator_table

# 2,000 random graphs on the CPU and 200 on the CUDA stand-in, in about an hour.
fuzz: $(READY)
	TC_TEST_GRAPHS=0:2000 TC_TEST_CUDA_GRAPHS=0:200 $(BIN)/pytest -n auto tests/test_random_graphs.py

# Builds PyCUDA from source, which needs a CUDA toolkit and some minutes, and runs the GPU tests through it.
test-pycuda: $(READY)
	$(BIN)/python tests/gpu/install_pycuda.py
	$(BIN)/pytest tests/gpu --driver pycuda

# Prints the figures in docs/performance.md. Run nothing else meanwhile. BENCH_FLAGS=--help lists the zoo's options.
bench: $(BENCH_READY)
	$(BIN)/python -m benchmarks.zoo $(BENCH_FLAGS)
	$(BIN)/python -m benchmarks.minilm
	$(BIN)/python -m benchmarks.small_graph
	$(BIN)/python -m benchmarks.help
	$(BIN)/python -m benchmarks.open_sizes
	$(BIN)/python -m benchmarks.scale
	$(BIN)/python -m benchmarks.layers
	$(BIN)/python -m benchmarks.records
	$(BIN)/python -m benchmarks.memory
	$(BIN)/python -m benchmarks.onnx_loop
	$(BIN)/python -m benchmarks.farm
	$(BIN)/python -m benchmarks.lifting

# Tests and times the kernels on this machine's GPU, within 10 minutes. It installs nothing and needs no network.
# GPU_CHECK_FLAGS=--help lists the options.
gpu-check: GPU_PYTHON = $(firstword $(wildcard $(BIN)/python) $(PYTHON))
gpu-check: export PYTHONPATH := $(CURDIR):$(CURDIR)/$(CARRIED)$(if $(PYTHONPATH),:$(PYTHONPATH))
gpu-check:
	@$(GPU_PYTHON) -c 'import lark, platformdirs' || \
		{ echo "Run 'make gpu-packages' where there is a network, and bring $(CARRIED) along." >&2; exit 1; }
	$(GPU_PYTHON) -m benchmarks.gpu_check --output "$(GPU_CHECK_JSON)" $(GPU_CHECK_FLAGS)

# What a machine that is set up for PyTorch and ONNX tends to lack. Both are pure Python, so the folder works anywhere.
gpu-packages:
	$(PYTHON) -m pip install --quiet --upgrade --no-compile --target $(CARRIED) 'lark>=1.2' 'platformdirs>=4'

setup: $(READY)

setup-bench: $(BENCH_READY)

$(READY): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

$(ORT_CPP)/.installed:
	rm -rf $(ORT_CPP)
	micromamba create --yes --quiet --prefix ./$(ORT_CPP) --override-channels -c conda-forge 'onnxruntime-cpp>=1.18=*cpu'
	touch $@

# OpenVINO needs only NumPy. Its other dependency is its telemetry.
$(BENCH_READY): $(READY)
	$(BIN)/python -m pip install --quiet --editable '.[bench]'
	$(BIN)/python -m pip install --quiet --no-deps openvino==2026.5.1
	touch $@
