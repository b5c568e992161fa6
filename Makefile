PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.installed
DATA ?= ../shared/data
KERNEL_TOOLS ?= $(abspath $(VENV))/kernel-tools
PRECOMPILE := from pipeline.jobs.sweep.run import precompile_all; precompile_all()

.PHONY: install demo test lint bench check-bounds check-kernels check-wheel docs parameters clean

install: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -c "import sys; sys.exit(sys.version_info < (3, 11) and 'npupipe needs Python 3.11 or later')"
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	$(BIN)/python -m compileall -q pipeline
	$(BIN)/python -c "$(PRECOMPILE)"
	touch $@

demo: $(READY)
	$(BIN)/npupipe sweep demo

test: lint
	$(BIN)/pytest --quiet --numprocesses 2 --dist loadfile

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(READY)
	$(BIN)/pytest --quiet --capture=no --override-ini addopts=--import-mode=importlib tests/benchmarks $(ARGS)

# Compiled code checks no index. This compiles it again with the checks, into a cache of its own.
check-bounds: $(READY)
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(abspath $(VENV))/bounds-cache $(BIN)/pytest --quiet \
		tests/test_jit.py tests/bmm tests/sim tests/calibration/test_event_fit.py

# Emitted kernels through the vendor's front end and CPU model. Its tools stay apart, so that `make test` never has them.
check-kernels: $(KERNEL_TOOLS)/installed
	KERNEL_TOOLS=$(KERNEL_TOOLS) PYTHONPATH=$(KERNEL_TOOLS)/python PTOAS_BIN=$(KERNEL_TOOLS)/python/bin/ptoas \
		$(BIN)/pytest --quiet --numprocesses 2 --dist worksteal tests/deploy/checks $(ARGS)

$(KERNEL_TOOLS)/installed: constraints.txt $(wildcard tests/deploy/toolchain/*.*) | $(READY)
	$(BIN)/python tests/deploy/toolchain/install.py $(KERNEL_TOOLS)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --no-compile --upgrade \
		--target $(KERNEL_TOOLS)/python ptoas torch
	touch $@

# Installs the built wheel apart from the checkout, and runs the main job from an empty folder.
check-wheel: $(READY)
	scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && \
	mkdir $$scratch/source && cp -R pyproject.toml README.md pipeline sql configs $$scratch/source && \
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir $$scratch $$scratch/source && \
	$(BIN)/python tests/check_wheel.py $$scratch/npupipe-*.whl

docs: $(READY)
	$(BIN)/python -m pipeline.report.text.catalog > docs/tables.md

parameters: $(READY)
	$(BIN)/python -m pipeline.calibration.shipped $(DATA)

clean:
	rm -rf $(VENV) build dist *.egg-info .mypy_cache .pytest_cache .ruff_cache .hypothesis
