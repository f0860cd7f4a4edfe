PYTHON ?= python3
BIN := .venv/bin
DYLOG := $(BIN)/dylog
CINEMA := specs/cinema

.PHONY: install demo test lint clean

install: .venv/installed

demo: install
	@mkdir -p build
	@printf '\n== Proved: click_ticket never learns the card number\n'
	$(DYLOG) verify $(CINEMA)/pa.dylog --query click_ticket
	@printf '\n== Refuted: all_cinema can learn it\n'
	$(DYLOG) verify $(CINEMA)/pa.dylog --query all_cinema; test $$? -eq 1
	@printf '\n== The safe plan\n'
	$(DYLOG) plan $(CINEMA)/pa.dylog --query click_ticket -o build/cinema.json
	@printf '\n== The plan drawn\n'
	$(DYLOG) render $(CINEMA)/pa.dylog -o build/cinema.html
	@if command -v dot >/dev/null; then set -x; $(DYLOG) render build/cinema.json -o build/cinema.svg; \
	else echo "With Graphviz installed, the demo would also draw build/cinema.svg."; fi
	@printf '\n== The plan carried out\n'
	$(DYLOG) run build/cinema.json --replies $(CINEMA)/cash.replies

test: .venv/installed-dev
	$(BIN)/pytest -q -n auto

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

clean:
	rm -rf .venv build dist

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check -e .
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check -e '.[dev]'
	@touch $@ .venv/installed

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("dylog needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
