"""Where the files that tests read lie."""

from pathlib import Path

ROOT = Path(__file__).parent.parent
SPECS = ROOT / "specs"
CASES = ROOT / "tests" / "cases"
OUTSIDE = ROOT.parent / "shared"
"""Data by others, which a plain clone does not have."""
NO_OUTSIDE_DATA = "../shared is not there"
