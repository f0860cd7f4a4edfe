"""The tables that the clauses of one workflow share while they are generated."""

from collections.abc import Hashable

from planner.importers.arazzo.codegen.symbol_table import Vocabulary
from planner.importers.arazzo.frontend import cfg as g
from planner.importers.arazzo.frontend.cfg_builder import Control
from planner.importers.arazzo.input_leaves import CREDENTIALS, Leaf
from planner.importers.arazzo.ir.binding import Computation
from planner.importers.arazzo.ir.expr import Expr, Path


class LoweringContext:
    def __init__(self, control: Control, vocabulary: Vocabulary) -> None:
        self.control, self.vocabulary, self.start = control, vocabulary, control.start
        self.blocks = g.postorder(control.start)
        self.written = g.written(self.blocks[::-1])
        self.parameters: dict[g.Block, dict[Expr, None]] = {block: {} for block in self.blocks}
        self.leaves = list(control.inputs.leaves())
        self.read: dict[Path, None] = {}
        self.computations: dict[str, tuple[Computation, str]] = {}  # each with the type of its result
        self.obstacles: dict[str, None] = {}  # why the workflow cannot be run
        self.uses_unset = False
        self.unseen: set[Hashable] = set()  # what goes into the tests that are computed outside the spec
        self._exact = {leaf.path: leaf for leaf in self.leaves if leaf.besides is None}
        self._overlapping: dict[Path, list[Leaf]] = {}

    def exactly(self, path: Path) -> Leaf | None:
        self.read[path] = None
        return self._exact.get(path)

    def overlapping(self, path: Path) -> list[Leaf]:
        if path not in self._overlapping:
            if path[:1] == (CREDENTIALS,):
                self.leaves.append(Leaf(path))
            else:
                self.read[path] = None
            self._overlapping[path] = [leaf for leaf in self.leaves if leaf.overlaps(path)]
        return self._overlapping[path]
