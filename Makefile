PYTHON ?= python3
# With a conda tool, the tests run in an environment that has R. `make test CONDA=` does without.
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
TESTING := $(if $(CONDA),.env,.venv)

.PHONY: demo test lint docs

demo: .venv/installed
	.venv/bin/pykir demo --out demo

test: $(TESTING)/installed-test
	$(if $(CONDA),,@echo "No conda tool is on PATH, so the tests that need R are left out.")
	PATH="$(CURDIR)/$(TESTING)/bin:$$PATH" $(if $(CONDA),PYKIR_REQUIRE_R=1) pytest -q -n auto

lint: $(TESTING)/installed-test
	$(TESTING)/bin/ruff check .
	$(TESTING)/bin/ruff format --check .
	$(TESTING)/bin/mypy

# The site is site/index.html. A broken link or anchor fails the build.
docs: .venv/installed-docs
	rm -rf site
	.venv/bin/sphinx-build -q --fail-on-warning -c docs/site -d site/.doctrees . site

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install -q -e .
	touch $@

.venv/installed-test .venv/installed-docs: .venv/installed-%: .venv/installed
	.venv/bin/pip install -q -e ".[$*]"
	touch $@

.env/installed-test: environment.yml pyproject.toml
	rm -rf .env
	$(CONDA) env create -q -y -p "$(CURDIR)/.env" -f environment.yml
	@echo "LogicReg comes from CRAN. For its tests, run install.packages('LogicReg') in .env's R."
	touch $@
