PYTHON_VERSION := $(shell cat .python-version)
BIN := .venv/bin
IS_REQUIRED_PYTHON := -c 'import sys; sys.exit("%d.%d" % sys.version_info[:2] != "$(PYTHON_VERSION)")'
PIP_INSTALL := $(BIN)/python -m pip install --constraint .venv/constraints.txt

.PHONY: install demo test test-slow lint format requirements check-environment

install: .venv/installed

# Builds .venv if it is missing, broken or made by another Python. `make PYTHON=...` names the interpreter.
.venv/pyvenv.cfg: check-environment
	@$(BIN)/python $(IS_REQUIRED_PYTHON) 2>/dev/null && exit; \
	for python in $(or $(PYTHON),python$(PYTHON_VERSION) python3); do \
		"$$python" $(IS_REQUIRED_PYTHON) 2>/dev/null && exec "$$python" -m venv --clear .venv; \
	done; \
	command -v uv >/dev/null && exec uv venv --clear --seed --python $(PYTHON_VERSION) .venv; \
	echo 'FedCC needs Python $(PYTHON_VERSION): install uv (`pipx install uv`) and run make again, or run `make PYTHON=/path/to/python$(PYTHON_VERSION)`.' >&2; \
	exit 1

# Every version of requirements.txt as a constraint, so that pip installs only what is needed.
.venv/installed: .venv/pyvenv.cfg requirements.txt pyproject.toml
	grep -o '^[a-z][^ ]*' requirements.txt >.venv/constraints.txt
	$(PIP_INSTALL) -e '.[dev]'
	touch $@

demo: install
	$(BIN)/fedcc simulate jobs/fedcc_fedavg

# The tests also cover the YOLO baseline, which needs Ultralytics (AGPL).
.venv/installed-yolo: .venv/installed
	$(PIP_INSTALL) -e '.[yolo]'
	touch $@

test: .venv/installed-yolo
	$(BIN)/pytest

test-slow: .venv/installed-yolo
	$(BIN)/pytest -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: install
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

# Rewrites requirements.txt with the latest releases that pyproject.toml allows. Needs uv.
RESOLVE := uv pip compile pyproject.toml --quiet --no-header --no-annotate --python-version $(PYTHON_VERSION)
requirements: .venv/pyvenv.cfg
	$(RESOLVE) --all-extras >.venv/all.txt
	$(RESOLVE) --constraint .venv/all.txt | grep -vE '^(nvidia-|cuda-|triton=)' >.venv/runtime.txt
	{ echo '# The tested versions, written by `make requirements`. In the checkout: pip install -r requirements.txt'; \
	echo '-e .'; cat .venv/runtime.txt; \
	echo '# pip skips these lines. They pin the extras and the CUDA libraries for the Makefile and the offline bundle.'; \
	grep -vxFf .venv/runtime.txt .venv/all.txt | sed 's/$$/ ; extra == "optional"/'; } >requirements.txt
