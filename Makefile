PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

# For `make bench` and `make audit`; see docs/performance.md.
INSTANCES ?= demo/instances.csv
ARGS ?=

.PHONY: demo test bench audit

demo: .venv/.runtime
	@mkdir -p build
	$(BIN)/torchlean verify demo/brake.onnx demo/within_40m.vnnlib --certificate build/demo.cert
	@echo
	$(BIN)/torchlean check demo/brake.onnx demo/within_40m.vnnlib build/demo.cert
	@echo
	$(BIN)/torchlean verify demo/brake.onnx demo/within_50m.vnnlib; test $$? -eq 2

test: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest

bench: .venv/.test
	$(BIN)/python benchmarks/compare.py $(INSTANCES) $(ARGS)

audit: .venv/.test
	$(BIN)/python benchmarks/audit.py $(INSTANCES) $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	@touch $@

.venv/.test: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[test]'
	@touch $@ .venv/.runtime
