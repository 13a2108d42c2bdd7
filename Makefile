PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench gpu

demo: .venv/core
	$(BIN)/feedline demo

test: .venv/frameworks
	$(BIN)/pytest

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/dev
	$(if $(DATA),,$(error Name a folder of class folders: make bench DATA=imagenet/val))
	$(BIN)/python -m benchmarks.compare "$(DATA)"

# Installs nothing, so that it needs no network. A failed test does not cost the benchmark its turn on the device.
gpu: export PYTHONPATH := $(CURDIR)/src$(if $(PYTHONPATH),:$(PYTHONPATH))
gpu: INSTALLED := $(or $(wildcard $(BIN)/python),$(PYTHON))
gpu:
	$(INSTALLED) -m benchmarks.gpu.testing; tested=$$?; \
	$(INSTALLED) -m benchmarks.gpu $(if $(DATA),"$(DATA)") && exit $$tested

.venv/core: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/dev: .venv/core
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

.venv/frameworks: .venv/dev requirements-test.txt
	$(BIN)/pip install --quiet --editable '.[dev]' --requirement requirements-test.txt
	touch $@
