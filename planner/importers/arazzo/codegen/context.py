"""The tables that the clauses of one workflow share while they are generated."""

from collections.abc import Hashable

from planner.importers.arazzo.codegen.symbol_table import SymbolTable
from planner.importers.arazzo.frontend import cfg as g
from planner.importers.arazzo.frontend.cfg_builder import WorkflowCfg
from planner.importers.arazzo.ir.binding import Computation
from planner.importers.arazzo.ir.expr import Expr
from planner.importers.arazzo.ir.input_leaves import CREDENTIALS, Leaf
from planner.importers.openapi.pointers import Path


class LoweringContext:
    def __init__(self, cfg: WorkflowCfg, symbols: SymbolTable) -> None:
        self.cfg, self.symbols, self.start = cfg, symbols, cfg.start
        self.blocks = g.postorder(cfg.start)
        self.maybe_assigned = g.maybe_assigned(self.blocks[::-1])
        self.parameters: dict[g.Block, dict[Expr, None]] = {block: {} for block in self.blocks}
        self.leaves = list(cfg.inputs.leaves())
        self.input_paths: dict[Path, None] = {}
        self.computations: dict[str, tuple[Computation, str]] = {}  # each with the type of its result
        self.obstacles: dict[str, None] = {}  # why the workflow cannot be run
        self.uses_unset = False
        self.computed_test_operands: set[Hashable] = set()  # what the tests read that the spec cannot follow
        self._exact = {leaf.path: leaf for leaf in self.leaves if leaf.besides is None}
        self._overlapping: dict[Path, list[Leaf]] = {}

    def leaf_at(self, path: Path) -> Leaf | None:
        self.input_paths[path] = None
        return self._exact.get(path)

    def overlapping(self, path: Path) -> list[Leaf]:
        if path not in self._overlapping:
            if path[:1] == (CREDENTIALS,):
                self.leaves.append(Leaf(path))
            else:
                self.input_paths[path] = None
            self._overlapping[path] = [leaf for leaf in self.leaves if leaf.overlaps(path)]
        return self._overlapping[path]
