PYTHON ?= python3
BIN := .venv/bin
DYLOG := $(BIN)/dylog
CINEMA := specs/cinema

.PHONY: install demo test test-slow lint bench pictures clean

install: .venv/installed-arazzo,calendar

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
	@printf '\n== The plan carried out, over HTTP against the cinema\n'
	@export DYLOG_JOURNAL=build/journal.db DYLOG_KEY_FILE=build/key; rm -f build/url; \
	$(DYLOG) serve $(CINEMA)/click_ticket.dylog >build/url 2>build/cinema.log & server=$$!; trap "kill $$server" EXIT; \
	until [ -s build/url ]; do kill -0 $$server || { cat build/cinema.log; exit 1; }; sleep 0.1; done; \
	command="$(DYLOG) run build/cinema.json --peer click_ticket=$$(head -n 1 build/url)"; echo "$$command"; $$command

test: .venv/installed-dev
	$(BIN)/pytest -q -n auto -m "not slow"

test-slow: .venv/installed-dev
	$(BIN)/pytest -q -n auto -m slow

lint: .venv/installed-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python benchmarks/proving.py

pictures: install
	$(DYLOG) render specs/arazzo/checkout.arazzo.yaml -o docs/pictures/checkout-plan.svg
	$(DYLOG) render $(CINEMA)/pa.dylog --query all_cinema --view counterexample -o docs/pictures/cinema-leak.svg
	$(DYLOG) render $(CINEMA)/choice.dylog --view protocol -o docs/pictures/cinema-protocol.svg

clean:
	rm -rf .venv build dist

.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check -e '.[$*]'
	@$(BIN)/python -m compileall -q planner
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("dylog needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
