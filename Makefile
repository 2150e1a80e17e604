PYTHON ?= python3
VENV ?= .venv
WORKERS ?= 2
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
BIOME := $(VENV)/biome/node_modules/.bin/biome
PYTEST := $(BIN)/pytest --numprocesses $(WORKERS) --dist worksteal

.PHONY: run test test-slow test-all compile generators kserve lint bench openapi

run: $(VENV)/.has-base
	$(BIN)/nearkin serve --samples $(ARGS)

test: compile
	$(PYTEST) -m 'not slow' $(ARGS)

test-slow: compile
	$(PYTEST) -m slow $(ARGS)

test-all: compile
	$(PYTEST) $(ARGS)

# Compile the bytecode and the kernels once, or each test worker and server would do so for itself.
compile: $(VENV)/.has-dev
	$(BIN)/python -m compileall -q service
	$(BIN)/python -m nearkin.operations.compiling

# The programs that generate clients from the OpenAPI description, for tests/generated.
generators: | $(BIN)/python
	$(BIN)/python -m venv $(VENV)/generators
	$(VENV)/generators/bin/pip install --quiet --requirement tests/generated/requirements.txt
	cp tests/generated/package.json $(VENV)/generators
	npm install --prefix $(VENV)/generators --no-package-lock --no-audit --no-fund --ignore-scripts

# KServe's client, for tests/operations/kserve.
kserve: | $(BIN)/python
	$(BIN)/python -m venv $(VENV)/kserve
	$(VENV)/kserve/bin/pip install --quiet --requirement tests/operations/kserve/requirements.txt

lint: $(VENV)/.has-dev $(BIOME)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict service
	$(BIN)/lint-imports --no-cache
	$(BIOME) ci --error-on-warnings

$(BIOME): Makefile | $(BIN)/python
	npm install --prefix $(VENV)/biome --no-package-lock --no-audit --no-fund --ignore-scripts \
		@biomejs/biome@2.6.11
	touch $@

bench: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks $(ARGS)

openapi: $(VENV)/.has-base
	$(BIN)/python -c 'import json, nearkin; \
	print(json.dumps(nearkin.create_app(store="memory").openapi(), indent=1))' > openapi/openapi.json
	$(BIN)/python openapi/write_reference.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.$(if $(filter base,$*),,[$*])'
	touch $@
