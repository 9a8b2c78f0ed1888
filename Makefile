# Needs only Python 3.11+ and make. `make PYTHON=/path/to/python demo` picks the interpreter.
# The pins have wheels for Python 3.11 to 3.14. So those come first, and a newer one gets no pins.
PINNED := import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))
SUPPORTED := import sys; sys.exit(sys.version_info < (3, 11))
FIRST_PYTHON = $(shell for python in python3 $(addprefix python3.,11 12 13 14 15 16); do \
	$$python -c '$(1)' 2>/dev/null && echo $$python && break; done)
PYTHON ?= $(or $(call FIRST_PYTHON,$(PINNED)),$(call FIRST_PYTHON,$(SUPPORTED)))
NEW_VENV = $(or $(PYTHON),$(error Python 3.11 or newer is needed, and none is on PATH)) -m venv

VENV := .venv
BIN := $(VENV)/bin
# An environment that exists keeps its Python, whichever would be picked now.
VENV_PYTHON = $(if $(wildcard $(BIN)/pip),$(BIN)/python,$(PYTHON))
PINS = $(shell $(VENV_PYTHON) -c '$(PINNED)' && echo --constraint constraints.txt)
INSTALL = $(BIN)/python -m pip install $(PINS)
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
	$(INSTALL) --editable '.[generator]'
	touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(NEW_VENV) $(VENV)
	$(INSTALL) --editable '.[dev]'
	touch $(VENV)/.installed $@

.venv-%/.installed: tests/real_servers/%.txt
	test -x $(@D)/bin/pip || $(NEW_VENV) $(@D)
	$(@D)/bin/python -m pip install --requirement $<
	touch $@
