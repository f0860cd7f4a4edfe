import json
import re

from planner.language.syntax.parser import keywords
from tests.paths import ROOT

EXTENSION = ROOT / "editors/vscode"


def test_the_grammar_for_highlighting_knows_every_keyword():
    (grammar,) = json.loads((EXTENSION / "package.json").read_text())["contributes"]["grammars"]
    rules = json.loads((EXTENSION / grammar["path"]).read_text())["patterns"]
    patterns = [rule["match"] for rule in rules if rule["name"].startswith(("keyword", "storage", "constant.language"))]
    lines = [word if word != "cost" else "minimize cost" for word in keywords() if word.isidentifier()]
    assert len(lines) > 60
    assert [line for line in lines if not any(re.search(f"(?:{pattern})$", line) for pattern in patterns)] == []
