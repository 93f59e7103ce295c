PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: quickstart test test-processes test-slow test-gpu test-oldest lint docs reference bench evidence rerun-evidence

quickstart: .venv/has-syllabi
	$(BIN)/syllabi run first-verdict

test: .venv/has-dev
	$(BIN)/pytest -n auto --dist loadfile -m "not slow and not gpu"

# The slow tests that kill real processes, or install the wheel. The quickstart takes minutes alone.
test-processes: .venv/has-dev
	$(BIN)/pytest -n auto -m slow tests/study tests/test_install.py -k "not (git or quickstart)"

test-slow: .venv/has-dev
	$(BIN)/pytest -m slow

# Skips, and says so, without CUDA. SYLLABI_TEST_DEVICE=cpu runs the same tests on the CPU.
test-gpu: .venv/has-dev
	$(BIN)/pytest -rs -m gpu tests/gpu

# The newer huggingface_hub behind the older one declares a pytest plugin that the older one lacks.
test-oldest: .venv/has-dev .venv/oldest
	PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 PYTHONPATH=$(CURDIR)/.venv/oldest \
		$(BIN)/pytest -p xdist -n auto --dist loadfile -m "not slow" tests/adapters \
		-k "gymnasium or huggingface or lightning or sb3 or trl"

lint: .venv/has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

# Fails on a broken link or anchor, and on a public name that no page has.
docs: .venv/has-dev
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build
	@echo "Open build/manual/index.html"

reference: .venv/has-dev
	$(BIN)/python docs/_theme/reference.py

bench: .venv/has-dev
	$(BIN)/python bench/speed.py

evidence: .venv/has-syllabi
	$(BIN)/python -m evidence.build

rerun-evidence: .venv/has-syllabi
	$(BIN)/python -m evidence.rerun

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("syllabi needs Python 3.11 or later. Name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/has-syllabi: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	@touch $@

# Only the hosts, which go in front of the environment's own, so PyTorch is not installed twice.
.venv/oldest: tests/adapters/oldest-hosts.txt | $(BIN)/python
	rm -rf $@
	$(BIN)/python -m pip install --quiet --no-deps --target $@ --requirement $<

# uv is several times as fast. PyTorch comes from pip, whose settings may choose a build of it.
.venv/has-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --no-deps torch uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt --editable '.[dev]'
	@touch $@ .venv/has-syllabi
