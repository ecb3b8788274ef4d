PYTHON ?= python3

.PHONY: help demo test

help:
	@echo "make demo   crawl the bundled shop into example_project/products.jsonl"
	@echo "make test   run the tests"

demo: .venv-demo/installed
	@.venv-demo/bin/python example_project/demo.py

test: .venv/installed
	.venv/bin/python -m pytest -n auto --dist loadgroup

.venv-demo/installed: setup.cfg pyproject.toml | .venv-demo/bin/pip
	.venv-demo/bin/pip install --quiet --disable-pip-version-check -e .
	@touch $@

.venv/installed: setup.cfg pyproject.toml | .venv/bin/pip
	.venv/bin/pip install --quiet --disable-pip-version-check -e ".[dev]"
	@touch $@

.venv/bin/pip .venv-demo/bin/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
		echo "scrapy-beans needs Python 3.11 or later, but '$(PYTHON) --version' says: $$($(PYTHON) --version 2>&1)"; \
		echo "Name a newer one: make $(MAKECMDGOALS) PYTHON=python3.12"; \
		exit 1; } >&2
	$(PYTHON) -m venv $(@:/bin/pip=)
