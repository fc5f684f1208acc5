PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
SCRIPTS := node_modules/.package-lock.json
WHEELS := .venv/lab-wheels
PORT ?= 8000

# Notebooks must find this environment's kernel, whichever one is active.
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: book serve test coverage lint check-book check-install try-values outputs lab constraints clean

# Every page is rebuilt, so no result is stale. A failing cell or a warning fails the build.
book: $(READY) $(SCRIPTS) $(WHEELS)/.ready
	rm -rf _build
	$(BIN)/python -m scripts.pack_lab $(WHEELS) _build/html/_static/lab/packages.zip
	$(BIN)/jupyter-book build . --all --warningiserror --nitpick --keep-going

# Serves the book to this computer alone. The lab needs that: a page opened from disk cannot load WebAssembly.
serve: $(READY)
	test -f _build/html/_static/lab/contents.json || $(MAKE) book
	@echo "The lab is at http://127.0.0.1:$(PORT)/book/lab.html"
	$(BIN)/python -m http.server --bind 127.0.0.1 --directory _build/html $(PORT)

test: $(READY) $(SCRIPTS)
	$(BIN)/pytest -n 2 -m "not book and not install"

# Runs the engine as plain Python, which a tracer can see into. Runs that are too long for that are skipped.
coverage: $(READY)
	NUMBA_DISABLE_JIT=1 $(BIN)/coverage run --data-file=.venv/.coverage --branch --source=lambdalab/engine \
		--omit='*/runtime/*' -m pytest tests/engine
	$(BIN)/coverage report --data-file=.venv/.coverage --show-missing --skip-covered

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Opens what `make book` built in Chromium, offline.
check-book: $(READY)
	$(BIN)/pytest -n 2 --dist loadgroup -m book tests/book

# Prints each chapter's answer to "Your function" for many seeded sets of values. To choose: ARGS="cost --sets 5".
try-values: $(READY)
	$(BIN)/python -m tests.book.your_function $(ARGS)

# Installs the last commit into new, read-only environments, with the lowest and the newest dependencies, and runs the
# examples. The second takes the newest supported Python that it finds; to choose one, add INSTALL_PYTHON=python3.14.
check-install: $(READY)
	$(BIN)/pytest -n 2 --dist loadgroup -m install tests/test_install.py

# Rewrites the output that the README and the guides show, wherever a command now prints something else.
outputs: $(READY)
	$(BIN)/python -m scripts.doc_examples README.md book/guides/*.md

lab: $(READY)
	$(BIN)/pip install --quiet -c constraints.txt -e '.[lab]'
	$(BIN)/jupyter lab --LabApp.default_url=/lab/tree/notebooks

# Pins every dependency, by version only.
constraints:
	uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file constraints.txt

clean:
	rm -rf _build

$(READY): pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e '.[book,test]'
	touch $@

# For Pyodide's Python, not for this one.
$(WHEELS)/.ready: book/_lab/wheels.txt | $(READY)
	rm -rf $(WHEELS)
	$(BIN)/pip install --quiet --target $(WHEELS) --no-deps --no-compile --only-binary :all: \
		--platform pyemscripten_2026_0_wasm32 --python-version 3.14 --ignore-requires-python -r $<
	touch $@

$(SCRIPTS): package.json package-lock.json
	npm ci --silent
