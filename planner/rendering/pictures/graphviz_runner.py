"""DOT to SVG, PNG or PDF, by Graphviz's `dot` or else by the copy inside pygraphviz."""

import shutil
import subprocess
from importlib.util import find_spec

from planner.model.diagnostics import Diagnostic, DylogError

_SECONDS = 60
_INSTALL = (
    'install it (`apt-get install graphviz`, `brew install graphviz`, or `pip install ".[pictures]"` in the checkout); '
    ".dot, .mmd and .html need nothing"
)
# Twice the screen's density keeps text sharp, and `size` keeps within the 32,767 pixels that cairo can draw.
_PNG = ["-Gdpi=144", "-Gsize=200,200"]


class NoGraphviz(DylogError):
    pass


def run_graphviz(source: str, suffix: str) -> bytes:
    options = _PNG if suffix == "png" else []
    if program := shutil.which("dot"):
        return _by_program([program, f"-T{suffix}", *options], source)
    if find_spec("pygraphviz") is None:
        raise NoGraphviz(Diagnostic(f"drawing a .{suffix} file needs Graphviz", hint=_INSTALL))
    try:
        import pygraphviz
    except ImportError as error:
        raise NoGraphviz(Diagnostic(f"pygraphviz cannot be loaded: {error}", hint=_INSTALL)) from None
    graph = pygraphviz.AGraph(string=source)
    return bytes(graph.draw(format=suffix, prog=graph.graph_attr.get("layout") or "dot", args=" ".join(options)))


def _by_program(command: list[str], source: str) -> bytes:
    try:
        done = subprocess.run(command, input=source.encode(), capture_output=True, timeout=_SECONDS, check=False)
    except subprocess.TimeoutExpired:
        raise DylogError(Diagnostic(f"Graphviz took more than {_SECONDS} s", hint="draw less, with --depth")) from None
    if done.returncode or not done.stdout:
        raise DylogError(f"Graphviz failed: {done.stderr.decode(errors='replace').strip()[:500]}")
    return done.stdout
