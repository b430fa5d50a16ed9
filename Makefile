BIN := .venv/bin
CHECKS ?= ../shared/checks
PYTEST := $(BIN)/python -m pytest --quiet --durations=8
WORKERS = auto
PARALLEL = --numprocesses $(WORKERS) --maxprocesses 4 --dist worksteal
# These need more programs than Redis, or more time, and have targets of their own.
APART := chart docs faults deployed kube/live kube/volcano browser node packaging prometheus
# The tests start thousands of processes, each of which would compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install redis demo docs test test-browser test-chart test-docs test-faults test-kube test-node test-packaging test-prometheus test-sabotage test-volcano lint conformance bench reference schemas manifests clean

install: .venv/installed

.venv/installed: pyproject.toml
	sh scripts/make-venv.sh .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	$(BIN)/python -m compileall -q events daemon replay cli
	touch $@

redis: install
	@sh scripts/find-redis.sh $(BIN)

demo: redis
	@$(BIN)/python examples/demo.py $(if $(CONSOLE),--console)

docs: install
	$(BIN)/mkdocs build

# One worker more than there are cores, since some tests wait for a lease to run out.
test: WORKERS = $$(($$(getconf _NPROCESSORS_ONLN) + 1))
test: redis
	$(PYTEST) $(PARALLEL) $(APART:%=--ignore tests/%)

test-browser: redis
	sh scripts/find-chromium.sh $(BIN)
	$(PYTEST) tests/browser

test-chart: redis
	sh scripts/find-helm.sh
	sh scripts/find-kube.sh
	sh scripts/find-prometheus.sh $(BIN)
	$(PYTEST) tests/chart

test-docs: redis
	$(PYTEST) $(PARALLEL) tests/docs

test-faults: redis
	sh scripts/find-servers.sh
	$(PYTEST) $(PARALLEL) tests/deployed tests/faults

test-kube: redis
	sh scripts/find-kube.sh
	$(PYTEST) tests/kube/live tests/kube/volcano -k 'not real'

test-volcano: redis
	sh scripts/find-kube.sh
	$(PYTEST) -rs tests/kube/volcano -k real

test-node: redis
	sh scripts/find-node.sh $(BIN)
	$(PYTEST) tests/node

test-packaging: redis
	sh scripts/find-pythons.sh
	sh scripts/find-shells.sh
	$(PYTEST) tests/packaging

test-prometheus: redis
	sh scripts/find-prometheus.sh $(BIN)
	$(PYTEST) tests/prometheus

test-sabotage: install
	$(BIN)/python -m tests.laws.sabotage

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

conformance: install
	$(BIN)/python $(CHECKS)/conformance.py --tephra $(BIN)/tephra --needs core,policy,topology,volumes,contention,sharing,dra,numa --departures tests/departures.txt

# Each is a module of tests/benchmarks. `make bench BENCHMARKS=comparison` runs one.
BENCHMARKS = comparison contended histories evictions claims scaling hard_cases daemon bridge console replay reading

bench: redis
	sh scripts/find-kube.sh
	sh scripts/find-chromium.sh $(BIN)
	set -e; for name in $(BENCHMARKS); do echo "=== $$name"; $(BIN)/python -m tests.benchmarks.$$name; done

reference: install
	$(BIN)/python -m scripts.reference

schemas: install
	$(BIN)/python -m tephra_events.schemas docs/schemas

manifests: install
	sh scripts/find-helm.sh
	$(BIN)/python -m tephra_daemon.kube.manifests deploy/chart/generated
	$(BIN)/python -m deploy.write_examples

clean:
	rm -rf .venv .tools build .hypothesis .*_cache
