# make run | test | bench. Each sets up what it needs in .venv. ARGS goes to the server, or to pytest.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: run test lint bench

run: $(VENV)/.installed
	$(BIN)/logit-playground $(ARGS)

test: lint
	$(BIN)/python -m tests.browser
	$(BIN)/python -m pytest $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.installed-dev
	$(BIN)/python -m tests.browser
	PYTHON=$(PYTHON) sh benchmarks/peers/setup.sh
	$(BIN)/python -m benchmarks.engines
	$(BIN)/python -m benchmarks.page
	$(BIN)/python -m benchmarks.classroom

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --editable '.[dev,openvino]'
	touch $@ $(VENV)/.installed
