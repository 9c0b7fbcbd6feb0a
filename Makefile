PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
# The API reference lists what tests/surface.py does, and Ruff lays out its signatures.
MKDOCS := NO_MKDOCS_2_WARNING=1 PYTHONPATH=tests PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/mkdocs

# For `make bench` and `make audit`; see docs/performance.md.
INSTANCES ?= demo/instances.csv
ARGS ?=
# For `make test` and `make test-gpu`. CI gives --require-lean.
PYTEST_ARGS ?=

# For `make fuzz`.
FUZZ_SECONDS ?= 60

.PHONY: demo test test-install test-gpu test-gpu-offline docs preview pictures fuzz bench audit

demo: .venv/.examples
	$(BIN)/python demo/digits.py

# The tests fill the cores, so each gets one thread. Those of threads choose their own number.
test: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --num-workers 2
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(PYTEST_ARGS)

test-install:
	$(PYTHON) tests/installation.py

test-gpu: .venv/.test
	$(MAKE) test-gpu-offline PYTHON=$(BIN)/python

# Installs nothing: it runs this checkout with the packages that $(PYTHON) has.
test-gpu-offline: export PYTHONPATH := $(CURDIR)/src$(if $(PYTHONPATH),:$(PYTHONPATH))
test-gpu-offline:
	$(PYTHON) -m pytest -m gpu --require-gpu $(PYTEST_ARGS)
	$(PYTHON) -m torchlean contract --device cuda
	$(PYTHON) benchmarks/train_step.py --device cuda

docs: .venv/.docs
	$(MKDOCS) build

preview: .venv/.docs
	$(MKDOCS) serve

pictures: .venv/.test
	$(BIN)/pytest tests/release/test_manual.py --redraw

fuzz: .venv/.test
	$(BIN)/python -m pip install --quiet atheris
	mkdir -p build/fuzz
	for reader in $$($(BIN)/python tests/fuzz.py); do \
		$(BIN)/python tests/fuzz.py $$reader -max_total_time=$(FUZZ_SECONDS) \
			-artifact_prefix=build/fuzz/$$reader- || exit; \
	done

bench: .venv/.test
	$(BIN)/python benchmarks/compare.py $(INSTANCES) $(ARGS)

audit: .venv/.test
	$(BIN)/python benchmarks/audit.py $(INSTANCES) $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.examples: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[examples]'
	@touch $@

.venv/.docs: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[docs]'
	@touch $@

.venv/.test: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[test]'
	@touch $@ .venv/.examples
