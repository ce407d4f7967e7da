PYTHON ?= python3
BIN := .venv/bin
BENCH := $(BIN)/python -m tests.benchmarks

.PHONY: install demo serve test test-wheel mutate bench lint docs

install: .venv/.installed

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

# --inexact keeps uv itself, which the lock file does not list.
.venv/.installed: pyproject.toml uv.lock | $(BIN)/uv
	$(BIN)/uv sync --quiet --frozen --inexact --compile-bytecode --all-extras --python $(BIN)/python
	@touch $@

demo: install
	@$(BIN)/payonce demo

serve: install
	@$(BIN)/payonce serve

# Where PYTHONDONTWRITEBYTECODE is set, each process would otherwise compile payonce afresh.
test: install
	$(BIN)/python -m compileall -q spec model service
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

# As a stranger would have it: from a wheel, outside the checkout, with the newest dependencies.
test-wheel: install
	$(BIN)/python -m tests.installed $(BIN)/uv $(PYTHON)

mutate: install
	$(BIN)/python -m tests.mutation

bench: install
	$(BENCH).serving
	$(BENCH).costs
	$(BENCH).client
	$(BENCH).start_up
	$(BENCH).backlog
	$(BENCH).scale sqlite
	$(BENCH).scale postgresql
	$(BENCH).search sqlite 10000 1000000
	$(BENCH).search postgresql 10000 1000000
	$(BENCH).migration 100000
	$(BENCH).reconciliation
	$(BENCH).reconciliation --itemized

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/python -m payonce_spec.diagrams docs
	$(BIN)/python -m tools.generate_client
	$(BIN)/python -m tests.support.case_table
