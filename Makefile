# Every target installs what it needs into .venv. It takes make, pip, and Python 3.12, 3.13 or 3.14.

UV := $(or $(shell command -v uv 2>/dev/null),.tools/bin/uv)
BIN := .venv/bin
READY := .venv/.ready
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --dist loadfile
EXTRAS := --extra dask --extra formats --extra numpyro --extra sklearn
SYSTEMS := x86_64-pc-windows-msvc aarch64-apple-darwin x86_64-apple-darwin aarch64-unknown-linux-gnu

# pyenv hides the versions that are not selected, and uv looks only on the PATH. Newest first.
export PATH := $(PATH)$(shell ls -dr "$${PYENV_ROOT:-$$HOME/.pyenv}"/versions/3.*/bin 2>/dev/null | sed 's/^/:/' | tr -d '\n')

.PHONY: demo test test-slow lint install constraints grammar notebooks docs test-lowest test-newest platforms

demo: $(READY)
	$(BIN)/genstory fit models/two_step.story models/two_step.csv --seed 1 --plot demo.png

test: $(READY)
	$(PYTEST) -m "not slow"

test-slow: $(READY)
	UV="$(abspath $(UV))" $(PYTEST) -m slow

# The lowest versions that pyproject.toml allows, on the oldest Python; and the newest of all.
test-lowest: PYTHON ?= 3.12
test-lowest: RESOLUTION := lowest-direct
test-newest: PYTHON ?= 3.14 # PyMC runs on 3.15, for which nutpie and h5py have no wheels
test-newest: RESOLUTION := highest
test-lowest test-newest: | $(UV)
	$(UV) venv -q --clear --python $(PYTHON) build/$@
	$(UV) pip compile -q --upgrade --python build/$@ --resolution $(RESOLUTION) $(EXTRAS) \
		pyproject.toml -o build/$@.txt
	$(UV) pip install -q --python build/$@ --compile-bytecode -c build/$@.txt -e '.[test]'
	OPENBLAS_NUM_THREADS=1 build/$@/bin/pytest -q -n auto --dist loadfile -m "not slow"

# Everything has a wheel, on each system that cannot be run here.
platforms: | $(UV)
	@for system in $(SYSTEMS); do \
		MACOSX_DEPLOYMENT_TARGET=14.0 $(UV) pip compile -q --python-version 3.12 --only-binary :all: \
			--python-platform $$system --prerelease disallow pyproject.toml > /dev/null || exit 1; \
		echo "$$system resolves"; \
	done

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

grammar: $(READY)
	$(BIN)/python tests/syntax/test_grammar.py

docs: $(READY)
	$(BIN)/python -m manual

install: $(READY)

constraints: $(READY)
	$(UV) pip freeze --python $(BIN)/python --exclude-editable > constraints.txt

notebooks: $(READY)
	$(BIN)/jupyter-execute --inplace notebooks/*.ipynb

$(READY): pyproject.toml constraints.txt | $(UV)
	@test -x $(BIN)/python || $(UV) venv -q --python '>=3.12,<3.15' .venv \
		|| { echo "genstory needs Python 3.12, 3.13 or 3.14, and none was found: install one and run make again."; exit 1; }
	$(UV) pip install -q --python $(BIN)/python --compile-bytecode -c constraints.txt -e '.[dev]'
	@touch $@

.tools/bin/uv:
	python3 -m pip install -q --target .tools uv
