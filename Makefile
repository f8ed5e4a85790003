PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint format generate bench

install: .venv/.installed

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/edmd demo

test: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint proto

format: install
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

# An import path `PACKAGE=FOLDER` puts the stubs of the folder's protos into that Python package.
PROTOC := $(BIN)/python -m grpc_tools.protoc --plugin=$(BIN)/protoc-gen-mypy

generate: install
	$(PROTOC) -I edmd_flight/flight/sql=proto/arrow proto/arrow/*.proto \
		--python_out=src --mypy_out=quiet:src
	$(PROTOC) --plugin=$(BIN)/protoc-gen-mypy_grpc -I proto proto/edmd/v1/*.proto \
		--python_out=clients/python --mypy_out=quiet:clients/python \
		--grpc_python_out=clients/python --mypy_grpc_out=quiet:clients/python

bench: install
	$(BIN)/python -m bench
