"""A sufficient condition for `hides` in a system: the hidden input decides no step, and reaches no observer.

The search leaves the input an unknown. If it decides neither a move nor where a party may rest, every value of it has
the same runs and the same ends. If it also stands in nothing that an observer sees, and in no message to or from an
agent that has no role and so could act on it, those runs look alike.
"""

from planner.model.ast.theory import Property
from planner.model.logic import terms as t
from planner.model.logic import types
from planner.model.logic.formulas import Value, symbols
from planner.model.logic.terms import Struct, Unknown
from planner.symbolic.cfa.symbolic_values import unknowns_in
from planner.verifier.composition.hiding.traces import is_observed
from planner.verifier.composition.search.stubborn_sets import StubbornSetSearch


def decides_nothing(search: StubbornSetSearch, who: int, hides: Property) -> bool:
    """For a search that is complete, and an input that is one number, text or name."""
    product, hidden = search.product, hides.hidden
    theory = product.roles[who].theory
    if not isinstance(hidden, Struct) or hidden.name != t.INPUT or not theory.system:
        return False
    name = str(hidden.args[0])
    value, declared = product.inputs[who][name], theory.inputs[name].type
    is_simple = declared.is_numeric or declared.members is not None or declared is types.TEXT
    bounds_another = any(hidden in t.subterms(other.type.term) for other in theory.inputs.values())
    if not (isinstance(value, Unknown) and is_simple) or bounds_another or name in theory.system.common_inputs:
        return False
    read: list[Value] = list(product.definitions.values())
    read += {party.rests for node in search.graph.parents for party in node.state.parties}
    for _, edge, to in search.graph.all_edges():
        if edge.holes != to.region.holes:  # it leads to a state that has other unknowns in their places
            return False
        move = edge.move
        read += move.guard, move.domain
        is_outside = move.kind in ("send", "receive") and move.peer is None
        if move.event and (is_outside or is_observed(product.network, hides.observers, move) is not False):
            read += [leaf.value for leaf in unknowns_in(t.plain(move.event.term))]
    are_named = not any(map(t.flags_of, hides.observers))
    return are_named and set(symbols([value.value])).isdisjoint(symbols(read))
