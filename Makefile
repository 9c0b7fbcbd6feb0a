PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

# For `make bench` and `make audit`; see docs/performance.md.
INSTANCES ?= demo/instances.csv
ARGS ?=
# For `make test`. CI gives --require-lean.
PYTEST_ARGS ?=

.PHONY: demo test test-gpu bench audit

demo: .venv/.examples
	$(BIN)/python demo/digits.py

test: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(PYTEST_ARGS)

test-gpu: .venv/.test
	$(BIN)/pytest -m gpu --require-gpu
	$(BIN)/torchlean contract --device cuda
	$(BIN)/python benchmarks/train_step.py --device cuda

bench: .venv/.test
	$(BIN)/python benchmarks/compare.py $(INSTANCES) $(ARGS)

audit: .venv/.test
	$(BIN)/python benchmarks/audit.py $(INSTANCES) $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.examples: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[examples]'
	@touch $@

.venv/.test: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[test]'
	@touch $@ .venv/.examples
