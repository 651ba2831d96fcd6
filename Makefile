PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
BIN := .venv/bin
DEMO := out/demo
INSTALL := $(BIN)/python -m pip install --quiet $(PIP_FLAGS) --constraint requirements.lock --editable

.PHONY: demo test lint docs lock

demo: .venv/.installed
	$(BIN)/scintloc locate yso-array examples/geant4/array-11.6keV.csv --ideal \
		--out $(DEMO)/located.csv --report $(DEMO)/located.html
	$(BIN)/scintloc reconstruct sspd examples/geant4/plate-muons.csv --particle mu- --energy 4GeV --max-zenith 60deg \
		--out $(DEMO)/hits.csv --report $(DEMO)/hits.html
	$(BIN)/scintloc evaluate $(DEMO)/hits.csv

test: .venv/.dev
	$(BIN)/pytest -q -n auto --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.dev
	$(BIN)/sphinx-build --quiet --fail-on-warning --doctree-dir build/doctrees docs out/docs

# Pins the latest release of every library, for every platform.
lock: .venv/.dev
	$(BIN)/uv pip compile pyproject.toml --extra dev --universal --python-version $(PYTHON_VERSION) --upgrade --quiet \
		--no-annotate --custom-compile-command "make lock" --output-file requirements.lock

# An environment of another Python version has no such file, so it is replaced.
.venv/.python-$(PYTHON_VERSION):
	@$(PYTHON) -c '' 2>/dev/null || { echo "$(PYTHON) was not found: get it with 'uv python install $(PYTHON_VERSION)' or from python.org, or run make with PYTHON=/path/to/python" >&2; exit 1; }
	$(PYTHON) -m venv --clear .venv
	touch $@

.venv/.installed: pyproject.toml requirements.lock .venv/.python-$(PYTHON_VERSION)
	$(INSTALL) .
	touch $@

.venv/.dev: pyproject.toml requirements.lock .venv/.python-$(PYTHON_VERSION)
	$(INSTALL) ".[dev]"
	touch $@ .venv/.installed
