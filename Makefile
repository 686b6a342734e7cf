PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-slow lint test-install test-lm-eval bench

demo: $(VENV)/.demo
	$(BIN)/evalspec run trivia

test: $(VENV)/.dev
	$(BIN)/pytest -n 4 -q

test-slow: $(VENV)/.dev
	$(BIN)/pytest -n 3 -q -m slow --durations=15

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

test-install: $(VENV)/.dev
	$(BIN)/pytest -q -m install

test-lm-eval: $(VENV)/.dev $(VENV)/lm-eval/.ready
	LM_EVAL_PYTHON=$(VENV)/lm-eval/bin/python $(BIN)/pytest -q -m lm_eval

$(VENV)/lm-eval/.ready: | $(BIN)/python
	$(BIN)/python -m venv $(VENV)/lm-eval
	$(VENV)/lm-eval/bin/python -m pip install --quiet "lm_eval[api]==0.4.13"
	touch $@

bench: $(VENV)/.dev
	$(BIN)/python bench/run.py
	set -e; for name in providers batches sweeps groups inputs reading checkpoints cases episodes images corpus; do \
	  $(BIN)/python bench/$$name.py; done

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[local]"
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[all,dev]"
	touch $@
