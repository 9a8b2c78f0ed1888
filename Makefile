# Needs only Python 3.11+ and make. `make PYTHON=/path/to/python demo` picks the interpreter.
PYTHON ?= $(shell for python in python3 python3.11 python3.12 python3.13 python3.14; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null \
	&& echo $$python && break; done)
NEW_VENV = $(or $(PYTHON),$(error Python 3.11 or newer is needed, and none is on PATH)) -m venv

VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --constraint constraints.txt
ONE_THREAD := OMP_NUM_THREADS=1 MKL_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

.PHONY: demo install lint test test-servers test-browser test-slow constraints

demo: $(VENV)/.installed
	$(strip $(BIN)/dancin demo $(DEMO_OPTIONS))

install: $(VENV)/.installed-dev

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(ONE_THREAD) $(BIN)/pytest -n 2

test-servers: install .venv-mlflow/.installed .venv-mlserver/.installed
	PATH="$$PATH:$(CURDIR)/.venv-llama/bin" DANCIN_SERVERS_DIR="$(CURDIR)" $(BIN)/pytest -m servers

test-browser: install
	$(BIN)/pytest -m browser

test-slow: install
	$(BIN)/pytest -m slow

# Moves every pin but torch's to the newest release. Run it with Python 3.11, the oldest supported.
constraints:
	$(NEW_VENV) --clear .venv-pins
	.venv-pins/bin/python -m pip install --editable '.[dev]' $$(grep '^torch==' constraints.txt)
	{ grep '^#' constraints.txt; .venv-pins/bin/python -m pip freeze --exclude-editable \
		| grep -Ev '^(cuda|nvidia|triton)' | sed 's/+.*//'; } > .venv-pins/constraints.txt
	mv .venv-pins/constraints.txt constraints.txt

# The stamp files record an install, which is repeated only when what it was made from changes.
$(VENV)/.installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(NEW_VENV) $(VENV)
	$(INSTALL) --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(NEW_VENV) $(VENV)
	$(INSTALL) --editable '.[dev]'
	touch $(VENV)/.installed $@

.venv-%/.installed: tests/real_servers/%.txt
	test -x $(@D)/bin/pip || $(NEW_VENV) $(@D)
	$(@D)/bin/python -m pip install --requirement $<
	touch $@
