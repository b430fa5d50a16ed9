BIN := .venv/bin
CHECKS ?= ../shared/checks
PYTEST := $(BIN)/python -m pytest --quiet
PARALLEL := --numprocesses auto --maxprocesses 4
# These need more programs than Redis, or more time, and have targets of their own.
APART := faults deployed kube browser node prometheus

.PHONY: install redis demo test test-browser test-faults test-kube test-node test-prometheus lint conformance schemas clean

install: .venv/installed

.venv/installed: pyproject.toml
	sh scripts/make-venv.sh .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@

redis: install
	@sh scripts/find-redis.sh $(BIN)

demo: redis
	@$(BIN)/python examples/demo.py

test: redis
	$(PYTEST) $(PARALLEL) $(APART:%=--ignore tests/%)

test-browser: install
	sh scripts/find-chromium.sh $(BIN)
	$(PYTEST) tests/browser

test-faults: redis
	sh scripts/find-servers.sh
	$(PYTEST) $(PARALLEL) tests/deployed tests/faults

test-kube: redis
	sh scripts/find-kube.sh
	$(PYTEST) tests/kube

test-node: redis
	sh scripts/find-node.sh $(BIN)
	$(PYTEST) tests/node

test-prometheus: redis
	sh scripts/find-prometheus.sh $(BIN)
	$(PYTEST) tests/prometheus

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

conformance: install
	$(BIN)/python $(CHECKS)/conformance.py --tephra $(BIN)/tephra --needs core,policy,topology,volumes --departures tests/departures.txt

schemas: install
	$(BIN)/python -m tephra_events.schemas docs/schemas

clean:
	rm -rf .venv .tools build .hypothesis .*_cache
