PYTHON ?= python3
VENV := .venv
PYTEST := $(VENV)/bin/pytest -n 3
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)
# Containers often set this, and each of the many processes would then compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo plant install test test-full test-engines bench bench-streams bench-soak check check-python check-web web-client bundle stubs baseline constraints

demo: $(VENV)/.demo
	@$(VENV)/bin/python scripts/build-web
	$(VENV)/bin/backstay demo $(ARGS)

# The simulated line of docs/plant.md, with its broker from conda-forge.
plant: install
	@broker=$$($(VENV)/bin/python -c 'from backstay.local.programs import mosquitto_bin; print(mosquitto_bin())') \
		&& PATH="$$broker:$$PATH" exec $(VENV)/bin/python examples/plant/simulator.py

install: $(VENV)/.dev
	@scripts/build-web

test: check
	$(PYTEST)

test-full: check
	$(PYTEST) -m ''

# Installs the twelve real engines (4 GB), and prints the table of docs/engines.md.
test-engines: install
	$(VENV)/bin/python -m tests.engines $(ENGINES)

# The benchmarks of docs/performance.md. PEER names a file of peers' figures.
bench: $(VENV)/.dev
	$(VENV)/bin/python -m tests.benchmarks.load $(ARGS) $(if $(PEER),--peer "$(PEER)")

bench-streams bench-soak: bench-%: $(VENV)/.dev
	$(VENV)/bin/python -m tests.benchmarks.load.$* $(ARGS)

check: $(VENV)/.dev
	@$(MAKE) --no-print-directory -j 2 check-python check-web

check-python: $(VENV)/.dev
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(VENV)/bin/mypy scripts/bundle
	$(VENV)/bin/lint-imports
	scripts/check-protos

check-web: $(VENV)/.dev
	scripts/build-web check

web-client: install
	scripts/build-web pack-client

bundle: install
	rm -rf dist/bundle
	scripts/bundle dist/bundle $(EXTRAS)

stubs: install
	scripts/generate-stubs .

# What `buf breaking` holds the protos to. Renew it at each release.
baseline: install
	$(VENV)/bin/buf build --exclude-source-info -o protos/baseline.binpb

# Pins the newest versions that pyproject.toml allows.
constraints:
	rm -rf $(VENV)
	: > constraints.txt
	$(MAKE) install
	$(VENV)/bin/pip freeze --exclude-editable > constraints.txt

$(VENV)/bin/pip:
	@$(PYTHON) -c 'import sys; sys.exit("Backstay needs Python 3.11 or later: make PYTHON=..." if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv $(VENV)

# `demo` and `install` build the console themselves, so pip need not fetch what that takes.
$(VENV)/.demo $(VENV)/.dev: export HATCH_BUILD_NO_HOOKS := 1

$(VENV)/.demo: pyproject.toml constraints.txt | $(VENV)/bin/pip
	@echo "Installing Backstay in $(VENV)."
	$(VENV)/bin/pip install --quiet -c constraints.txt -e '.[demo]'
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --no-compile -c constraints.txt -e '.[demo,dev]'
	@touch $@ $(VENV)/.demo
