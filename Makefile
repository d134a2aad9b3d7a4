PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint api benchmark gpu-check

demo: .venv/installed
	$(BIN)/facenet3d demo --out demo

test: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

api: .venv/installed
	$(BIN)/python docs/make_api.py

benchmark: .venv/installed
	$(BIN)/pip install --quiet -e ".[meshmonk]"
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/scaling.py
	$(BIN)/python benchmarks/histograms.py
	$(BIN)/python benchmarks/gradients.py
	$(BIN)/python benchmarks/workspace.py

gpu-check: .venv/installed
	$(BIN)/python benchmarks/gpu_check.py

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -e ".[dev]"
	touch $@
