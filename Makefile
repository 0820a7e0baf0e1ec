# To bring your own torch, name it and its index:
#   make install TORCH="torch==2.13.0 --index-url URL"
PYTHON ?= python3
TORCH ?= torch==2.13.0
BIN := $(CURDIR)/.venv/bin
INSTALL := "$(BIN)/python" envs/install.py
# It passes over the packages' own tests, and over templates that are not Python.
COMPILE := "$(BIN)/python" -m compileall -qq -j 4 -x '/tests/' .venv/lib || true

.PHONY: install demo quick test lint generated

install: .venv/installed

# The demo does not wait for all packages to be compiled. Python compiles those that it imports, and
# does so for torch while the data is being prepared.
demo: .venv/packages
	"$(BIN)/python" -c 'import torch._dynamo' & "$(BIN)/snakemake" --cores all

QUICK := core/records train/lineage/test_run.py planning/test_golden_keys.py \
	formats/test_stored_formats.py train/search/test_golden.py train/search/test_decisions.py \
	train/sharing/test_code.py data/windows/test_splits.py data/windows/test_reader.py \
	data/ingest/test_time.py data/ingest/test_listing.py compute/lsf/test_requests.py \
	compute/lsf/test_replies.py compute/slurm/test_words.py \
	train/runs/test_batch_script.py code/watching/test_optimizers.py

quick: .venv/installed-dev
	"$(BIN)/pytest" -q -n 2 --dist loadfile $(addprefix tests/,$(QUICK)) $(ARGS)

# The demo and the tests start many processes, which should not each compile what they import.
unexport PYTHONDONTWRITEBYTECODE

# Three workers on two cores, since the tests of launches spend much of their time waiting.
test: .venv/installed-dev
	"$(BIN)/python" -m compileall -q workflow
	"$(BIN)/pytest" -n 3 --dist loadfile $(ARGS)

lint: .venv/installed-dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"
	"$(BIN)/snakefmt" --check Snakefile rules

generated: install
	"$(BIN)/python" -m firnline.core.checks.registry > docs/checks.md
	"$(BIN)/python" -m firnline.planning.schema > config/schema.json

.venv/packages: envs/requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Firnline needs Python 3.11 or newer. Name one, as in: make install PYTHON=python3.12")'
	test -x .venv/bin/pip || $(PYTHON) -m venv .venv
	"$(BIN)/pip" install --quiet --constraint envs/requirements.txt uv
	"$(BIN)/python" -c 'import importlib.util as u, sys; sys.exit(not u.find_spec("torch"))' \
		|| $(INSTALL) --constraint envs/requirements.txt $(TORCH)
	$(INSTALL) --requirement envs/requirements.txt
	$(INSTALL) --no-deps --no-build-isolation --editable .
	touch $@

.venv/installed: .venv/packages
	$(COMPILE)
	touch $@

.venv/installed-dev: .venv/installed envs/requirements-dev.txt
	$(INSTALL) --constraint envs/requirements.txt --requirement envs/requirements-dev.txt
	$(COMPILE)
	touch $@
