PYTHON ?= python3
OLDEST_SCRAPY := $(shell sed -n 's/^ *scrapy>=\([0-9.]*\).*/\1/p' setup.cfg)
OLDEST_FOLDER := .venv/scrapy-$(OLDEST_SCRAPY)
OLDEST_PYTHON := PYTHONPATH="$(CURDIR)/$(OLDEST_FOLDER)" .venv/bin/python
CORE_TESTS := tests/runtime tests/test_addon.py tests/crawling/test_spider.py tests/crawling/test_hooks.py \
	tests/scheduling/test_recovery.py tests/downloading/test_files.py \
	tests/feeds/test_feeds_in_a_crawl.py tests/feeds/test_feeds_after_a_kill.py

.PHONY: help demo test test-oldest docs bench codemirror

help:
	@echo "make demo         crawl the bundled shop into example_project/products.jsonl"
	@echo "make test         run the tests"
	@echo "make test-oldest  run the core tests on the oldest Scrapy that setup.cfg allows"
	@echo "make docs         build the manual into build/site; a warning is an error"
	@echo "make bench        compare speed with other ways to crawl; PAGES=folder reads your saved pages"
	@echo "make codemirror   rebuild the console's bundled editor; only this needs Node"

demo: .venv-demo/installed
	@.venv-demo/bin/python example_project/demo.py

test: .venv/installed
	.venv/bin/python -m pytest -n auto --dist loadgroup

test-oldest: .venv/installed | $(OLDEST_FOLDER)
	$(OLDEST_PYTHON) -c 'import scrapy; from packaging.version import Version; \
		assert Version(scrapy.__version__) == Version("$(OLDEST_SCRAPY)"), scrapy.__version__'
	$(OLDEST_PYTHON) -m pytest -n auto --dist loadgroup $(CORE_TESTS)

docs: .venv/installed
	rm -rf build/site
	.venv/bin/python -m sphinx --quiet --fail-on-warning --conf-dir docs . build/site
	@echo "Open build/site/index.html"

bench: .venv-bench/installed
	@.venv-bench/bin/python -m benchmarks --pages "$(PAGES)" $(ONLY)

codemirror:
	cd vendor/codemirror && npm ci --ignore-scripts --no-audit --no-fund && node build.js

.venv-bench/installed: setup.cfg pyproject.toml | .venv-bench/bin/pip
	.venv-bench/bin/pip install --quiet --disable-pip-version-check -e ".[bench]"
	@touch $@

.venv-demo/installed: setup.cfg pyproject.toml | .venv-demo/bin/pip
	.venv-demo/bin/pip install --quiet --disable-pip-version-check -e .
	@touch $@

.venv/installed: setup.cfg pyproject.toml | .venv/bin/pip
	.venv/bin/pip install --quiet --disable-pip-version-check -e ".[dev]"
	@touch $@

$(OLDEST_FOLDER): | .venv/installed
	.venv/bin/pip install --quiet --disable-pip-version-check --no-deps --target $@ scrapy==$(OLDEST_SCRAPY)

.venv/bin/pip .venv-demo/bin/pip .venv-bench/bin/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
		echo "scrapy-beans needs Python 3.11 or later, but '$(PYTHON) --version' says: $$($(PYTHON) --version 2>&1)"; \
		echo "Name a newer one: make $(MAKECMDGOALS) PYTHON=python3.12"; \
		exit 1; } >&2
	$(PYTHON) -m venv $(@:/bin/pip=)
