PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip
DENO := DENO_NO_UPDATE_CHECK=1 $(BIN)/deno
PROTO_BASELINE := proto/released.binpb

.PHONY: install demo test lint format generate generate-python generate-go proto-baseline bench
.PHONY: torture torture-planted audit audit-planted

install: .venv/.installed

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(PIP) install --quiet --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/edmd demo

# Three workers keep two cores busy, since a test often waits for its server.
test: install
	$(BIN)/pytest --numprocesses=3 --dist=loadfile --no-loadscope-reorder

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(DENO) lint --quiet
	$(DENO) fmt --quiet --check
	$(BIN)/buf lint proto
	$(BIN)/buf breaking proto --against $(PROTO_BASELINE)

format: install
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .
	$(DENO) fmt --quiet

# An import path `PACKAGE=FOLDER` puts the stubs of the folder's protos into that Python package.
PROTOC := $(BIN)/python -m grpc_tools.protoc --plugin=$(BIN)/protoc-gen-mypy

generate: generate-python generate-go

generate-python: install
	rm -f clients/python/edmd/v1/*_pb2*
	$(PROTOC) -I edmd_flight/flight/sql=proto/arrow proto/arrow/*.proto \
		--python_out=src --mypy_out=quiet:src
	$(PROTOC) --plugin=$(BIN)/protoc-gen-mypy_grpc -I proto proto/edmd/v1/*.proto \
		--python_out=clients/python --mypy_out=quiet:clients/python \
		--grpc_python_out=clients/python --mypy_grpc_out=quiet:clients/python

generate-go: install
	cd clients/go && "$(abspath $(BIN))/buf" generate ../../proto --template ../../proto/buf.gen.yaml

# `make lint` holds the protos to this image. Refresh it with each release.
proto-baseline: install
	$(BIN)/buf build proto --exclude-source-info -o $(PROTO_BASELINE)

bench: install
	$(BIN)/python -m bench

torture: install
	$(BIN)/python -m torture

torture-planted: install
	$(BIN)/python -m torture --planted --no-kafka

audit: install
	$(BIN)/python -m audit

audit-planted: install
	$(BIN)/python -m audit --planted
