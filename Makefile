# `make demo` and `make test` each set up .venv first. EXTRAS=cpu adds Intel's runtime even if there is a device.
PYTHON ?= python3
VENV ?= .venv
EXTRAS ?=
BIN := $(VENV)/bin
AUTOTUNE := "$(abspath $(BIN))/autotune"

.PHONY: demo test lint prior setup clean

demo: setup
	cd examples/plain && $(AUTOTUNE) capture -- "$(abspath $(BIN))/python" heat.py
	cd examples/plain && $(AUTOTUNE) tune captured --trials 30 --db ../../studies/autotune.db
	cd examples/plain && $(AUTOTUNE) run -- "$(abspath $(BIN))/python" heat.py
	$(BIN)/autotune dashboard --output studies/report.html

# The tests start hundreds of processes, which would each compile the package where Python writes no bytecode.
test: lint
	$(BIN)/python -m compileall -q autotune
	$(BIN)/pytest -n 2 --dist worksteal

lint: setup $(VENV)/dev-installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

# After a change to the forecast, or with more recordings.
prior: setup
	$(BIN)/python -m autotune.prior.training studies/rewrites

# If pip has no runtime for this machine, the last line stops with the command that installs one.
setup: $(VENV)/installed
	$(if $(EXTRAS),$(BIN)/pip install --quiet --editable '.[$(EXTRAS)]')
	@$(BIN)/autotune devices >/dev/null 2>&1 || { \
		echo "There is no OpenCL device, so Intel's CPU runtime is installed (800 MB, under Intel's licence)."; \
		$(BIN)/pip install --quiet --editable '.[cpu]' && $(BIN)/autotune devices; }

$(VENV)/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15) and "Python 3.15 or later is needed: make PYTHON=python3.15")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	@touch $@

$(VENV)/dev-installed: $(VENV)/installed
	$(BIN)/pip install --quiet --editable '.[dev,cluster,nvidia]'
	@touch $@

clean:
	rm -rf $(VENV) .mypy_cache .pytest_cache .ruff_cache
