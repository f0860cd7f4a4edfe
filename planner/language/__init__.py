"""The front end of the .dylog language: parses a spec and the files that it uses to a checked theory."""

from planner.language.assumptions import assumptions
from planner.language.files import read_file
from planner.language.loader import Loader, load, load_text, parse_condition, parse_term

__all__ = ["Loader", "assumptions", "load", "load_text", "parse_condition", "parse_term", "read_file"]
