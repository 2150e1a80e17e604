PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: run test lint bench openapi

run: $(VENV)/.has-base
	$(BIN)/nearkin serve --samples $(ARGS)

test: $(VENV)/.has-dev
	$(BIN)/pytest $(ARGS)

lint: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict service
	$(BIN)/lint-imports --no-cache

bench: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks $(ARGS)

openapi: $(VENV)/.has-base
	$(BIN)/python -c 'import json, nearkin; \
	print(json.dumps(nearkin.create_app(store="memory").openapi(), indent=1))' > openapi/openapi.json

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.$(if $(filter base,$*),,[$*])'
	touch $@
