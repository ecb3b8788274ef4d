PYTHON ?= python3

.PHONY: help demo test bench

help:
	@echo "make demo   crawl the bundled shop into example_project/products.jsonl"
	@echo "make test   run the tests"
	@echo "make bench  compare speed with other ways to crawl; ONLY=reading runs one table"

demo: .venv-demo/installed
	@.venv-demo/bin/python example_project/demo.py

test: .venv/installed
	.venv/bin/python -m pytest -n auto --dist loadgroup

bench: .venv-bench/installed
	@.venv-bench/bin/python -m benchmarks $(ONLY)

.venv-bench/installed: setup.cfg pyproject.toml | .venv-bench/bin/pip
	.venv-bench/bin/pip install --quiet --disable-pip-version-check -e ".[bench]"
	@touch $@

.venv-demo/installed: setup.cfg pyproject.toml | .venv-demo/bin/pip
	.venv-demo/bin/pip install --quiet --disable-pip-version-check -e .
	@touch $@

.venv/installed: setup.cfg pyproject.toml | .venv/bin/pip
	.venv/bin/pip install --quiet --disable-pip-version-check -e ".[dev]"
	@touch $@

.venv/bin/pip .venv-demo/bin/pip .venv-bench/bin/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
		echo "scrapy-beans needs Python 3.11 or later, but '$(PYTHON) --version' says: $$($(PYTHON) --version 2>&1)"; \
		echo "Name a newer one: make $(MAKECMDGOALS) PYTHON=python3.12"; \
		exit 1; } >&2
	$(PYTHON) -m venv $(@:/bin/pip=)
