BIN := .venv/bin
CHECKS ?= ../shared/checks

.PHONY: install redis demo test lint conformance clean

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
	$(BIN)/python -m pytest --quiet --numprocesses auto --maxprocesses 4

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

conformance: install
	$(BIN)/python $(CHECKS)/conformance.py --tephra $(BIN)/tephra --needs core --departures tests/departures.txt

clean:
	rm -rf .venv .tools build .hypothesis .*_cache
