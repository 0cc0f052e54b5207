PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo notebook test lint docs install-check notebook-check lowest-check python313-check lerobot-check benchmarks

demo: .venv/runtime
	$(BIN)/sim2real run furuta/bayrn

notebook: .venv/runtime
	$(BIN)/pip install -q -c constraints.txt -e ".[notebook]"
	$(BIN)/jupyter lab notebooks

test: .venv/installed
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy envs/ball-in-cup/env.py
	MYPYPATH=docs/hooks $(BIN)/mypy docs/figures.py docs/hooks/*.py
	$(BIN)/lint-imports

docs: .venv/installed
	$(BIN)/mkdocs build --strict

# Outside the checkout: the tutorial from the wheel, and the main job from the git URL of HEAD.
install-check: .venv/installed
	bash .ci/install-check

notebook-check: .venv/installed
	bash .ci/notebooks

# Quick tests with each dependency at the lowest version that pyproject.toml allows, but for torch.
lowest-check: .venv/installed
	bash .ci/versions lowest

# Quick tests on Python 3.13, without torch. It needs micromamba.
python313-check: .venv/installed
	bash .ci/versions python313

# The two guides and the tests that need LeRobot, on Python 3.12 with conda-forge's CPU build of torch. It needs micromamba.
lerobot-check: .venv/installed
	bash .ci/versions lerobot

# One after another, on an otherwise idle machine: about three hours on two cores.
# `lerobot_arm.py` and `logs.py formats` need LeRobot, and are run by hand.
benchmarks: .venv/installed
	$(BIN)/pip install -q -c constraints.txt -e ".[benchmarks]"
	for name in physics kernel study_time identification summaries calibration design \
		compiled suites reach walking dqn hardware faults guard servos one_episode report averaging robots curricula methods workers; do \
		$(BIN)/python benchmarks/$$name.py || exit; done
	for which in furuta/bayrn --twins furuta/npdr furuta/simopt; do \
		$(BIN)/python benchmarks/transfer.py $$which || exit; done
	$(BIN)/python benchmarks/hardware.py furuta/bayrn furuta/npdr
	$(BIN)/python benchmarks/hardware.py furuta/npdr --stream --count 1
	$(BIN)/python benchmarks/walking_methods.py
	$(BIN)/python benchmarks/logs.py bag
	$(BIN)/python benchmarks/ros2_arm.py 0 1 2
	for robot in furuta hopper; do $(BIN)/python benchmarks/ppo.py $$robot || exit; done

.venv/runtime: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -c constraints.txt -e .
	touch $@

.venv/installed: .venv/runtime
	$(BIN)/pip install -c constraints.txt -e ".[dev]"
	touch $@
