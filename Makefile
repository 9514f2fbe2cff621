PYTHON ?= python3
BIN := .venv/bin
PYTEST := -m pytest -q -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder
ARM_TESTS ?= tests/search/test_portability.py
INTEGRATIONS ?= .venv/integrations

# These work with scikit-learn 1.10, but sklearn-compat asks for an older one, so they go in with --no-deps.
IMBALANCED_LEARN := 'imbalanced-learn>=0.14.2' sklearn-compat

# Packages are installed without bytecode, so each module is compiled once, if it is used.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-arm test-integrations test-long test-lowest lint

demo: .venv/installed
	$(BIN)/nearkin fit examples/iris.csv --target species --report iris-report.html

test: .venv/installed-test .venv/imbalanced-learn
	$(BIN)/python $(PYTEST) -m 'not long'

test-long: .venv/installed-test
	$(BIN)/python $(PYTEST) -m long

# Exactness on aarch64 code, under an emulator.
test-arm: | $(BIN)/python
	PYTHON=$(BIN)/python scripts/arm-python -m pytest -q -p no:cacheprovider $(ARM_TESTS)

# The recipes of docs/integrations.md, against the real libraries.
test-integrations: | $(BIN)/python
	test -x $(BIN)/uv || $(BIN)/python -m pip install -q uv
	$(BIN)/uv venv -q --allow-existing --python $(BIN)/python $(INTEGRATIONS)
	$(BIN)/uv pip install -q --python $(INTEGRATIONS) -e . pytest scanpy umap-learn openTSNE skl2onnx skops mlflow-skinny
	$(BIN)/uv pip install -q --python $(INTEGRATIONS) --no-deps $(IMBALANCED_LEARN)
	ALL_INTEGRATIONS=1 $(INTEGRATIONS)/bin/python -m pytest -q tests/test_integrations.py

# The same tests on the oldest release of each dependency that pyproject.toml allows.
test-lowest: | $(BIN)/python
	$(BIN)/python -m pip install -q uv
	$(BIN)/uv venv -q --clear --python $(BIN)/python .venv/lowest
	$(BIN)/uv pip install -q --python .venv/lowest --compile-bytecode --resolution lowest-direct -e '.[test]'
	.venv/lowest/bin/python $(PYTEST)

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/imbalanced-learn: | .venv/installed-test
	$(BIN)/python -m pip install -q --no-compile --no-deps $(IMBALANCED_LEARN)
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q --no-compile -e '.[$*]'
	touch $@
