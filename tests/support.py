from planner.analysis.verify import verify
from planner.language import load_text

PATIENCE = 600  # so that the load of the machine decides nothing


def verdict(spec, program, prop):
    theory = load_text(f"{spec}\nquery main: do {program} {prop}.")
    return verify(theory, theory.query(), timeout=PATIENCE).properties[1]
