PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint install-check benchmarks

demo: .venv/installed
	$(BIN)/sim2real run furuta/bayrn

test: .venv/installed
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy envs/ball-in-cup/env.py
	$(BIN)/lint-imports

# Installs the wheel, then the git URL of HEAD, and runs the main job outside the checkout.
install-check: .venv/installed
	bash .ci/install-check

# One after another, on an otherwise idle machine: about three hours on two cores.
benchmarks: .venv/installed
	$(BIN)/pip install -q -c constraints.txt -e ".[benchmarks]"
	for name in physics kernel study_time identification calibration \
		mjcf hardware averaging robots curricula methods workers; do \
		$(BIN)/python benchmarks/$$name.py || exit; done
	for which in furuta/bayrn --twins furuta/npdr furuta/simopt; do \
		$(BIN)/python benchmarks/transfer.py $$which || exit; done
	$(BIN)/python benchmarks/hardware.py furuta/bayrn furuta/npdr
	for robot in furuta hopper; do $(BIN)/python benchmarks/ppo.py $$robot || exit; done

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -c constraints.txt -e ".[dev]"
	touch $@
