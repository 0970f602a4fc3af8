# Every target installs what it needs into .venv. It takes make, pip, and Python 3.12 or later.

UV := $(or $(shell command -v uv 2>/dev/null),.tools/bin/uv)
BIN := .venv/bin
READY := .venv/.ready
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --dist loadfile

.PHONY: demo test test-slow lint install constraints notebooks docs

demo: $(READY)
	$(BIN)/genstory fit models/two_step.story models/two_step.csv --seed 1 --plot demo.png

test: $(READY)
	$(PYTEST) -m "not slow"

test-slow: $(READY)
	UV="$(abspath $(UV))" $(PYTEST) -m slow

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(READY)
	$(BIN)/python -m manual

install: $(READY)

constraints: $(READY)
	$(UV) pip freeze --python $(BIN)/python --exclude-editable > constraints.txt

notebooks: $(READY)
	$(BIN)/jupyter-execute --inplace notebooks/*.ipynb

$(READY): pyproject.toml constraints.txt | $(UV)
	@test -x $(BIN)/python || $(UV) venv -q .venv 2>/dev/null \
		|| $(UV) venv -q --python '>=3.12' .venv 2>/dev/null \
		|| { echo "genstory needs Python 3.12 or later, and none was found: install one and run make again."; exit 1; }
	$(UV) pip install -q --python $(BIN)/python --compile-bytecode -c constraints.txt -e '.[dev]'
	@touch $@

.tools/bin/uv:
	python3 -m pip install -q --target .tools uv
