PYTHON ?= python3
BIN := .venv/bin
# The end-to-end tests mostly wait, so more workers than cores pay off.
WORKERS ?= 4
VERSIONS := 1.30 1.32 1.34

.PHONY: demo test test-fast test-versions test-nodes lint chaos bench constraints chart-files

demo: .venv/installed
	$(BIN)/usher demo $(ARGS)

test: .venv/installed
	$(BIN)/pytest -q -n $(WORKERS) --dist worksteal $(ARGS)

test-fast: .venv/installed
	$(BIN)/pytest -q -n auto --ignore tests/e2e --ignore tests/chaos/test_short_run.py $(ARGS)

test-versions: .venv/installed
	for version in $(VERSIONS); do USHER_KUBERNETES=$$version $(MAKE) test ARGS=tests/e2e || exit; done

test-nodes: .venv/installed
	$(BIN)/python -m tests.nodes $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

chaos: .venv/installed
	$(BIN)/python -m tests.chaos $(ARGS)

bench: .venv/installed
	$(BIN)/python -m tests.bench $(ARGS)

# A chart cannot read outside its folder, so it has copies of these.
chart-files:
	cp manifests/base/rbac.yaml manifests/monitoring/alerts.yaml manifests/monitoring/grafana.json manifests/chart/files/

# Pin the newest versions that pyproject.toml allows.
constraints:
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/pip freeze --exclude-editable > constraints.txt

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	touch $@
