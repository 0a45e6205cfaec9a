PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint bench wheel-check

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[c2pa,dev,heic,models,postgresql,ray,serve]"
	touch $@

demo: install
	$(BIN)/sealmark demo

test: install
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

bench: install
	$(BIN)/python tests/benchmarks/doors.py .bench $(SECTIONS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel-check: install
	bash .ci/wheel-check
