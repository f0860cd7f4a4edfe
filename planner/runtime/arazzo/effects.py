"""Connects an imported workflow: a transport for each server that it calls, and one for its local actions."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from planner.importers.arazzo.ir.binding import Binding, to_term
from planner.importers.arazzo.ir.expr import Expr
from planner.importers.openapi.parameter_styles import Unsendable
from planner.language.messages import code, suggest
from planner.model.ast.theory import Query, Theory
from planner.model.diagnostics import Diagnostic, DylogError
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct, Term
from planner.model.plans.graph import Act, Branch, End, Let, Plan, successors
from planner.runtime.arazzo.transport import WorkflowTransport, evaluate_formula
from planner.runtime.core.effects import Failure, Job, Receipt, Transport
from planner.runtime.rest.client import SERVER, check_server
from planner.runtime.transports.peers_file import Peer

_MARKERS = ("begin", "succeed", "finish")
_ENDINGS = {
    "stop": "this step failed, and no action applies",
    "give_up": "this step failed, and the workflow ends there",
    "unsure": "dylog cannot carry this out",
}


def require_runnable(theory: Theory, query: Query, binding: Binding) -> None:
    entered = binding.workflows_of(theory, query)
    problems = [f"{entry.id} cannot be run: {why}" for entry in entered for why in entry.obstacles]
    if problems:
        raise DylogError(map(Diagnostic, problems))


def declared_servers(plan: Plan, binding: Binding) -> dict[str, list[str]]:
    """Of each source that the plan calls."""
    called = {getattr(getattr(node, "event", None), "name", None) for node in plan.graph.nodes}
    found: dict[str, dict[str, None]] = {}
    for http_call in binding.http_calls.values():
        if http_call.name in called:
            found.setdefault(http_call.source, {})[http_call.server] = None
    return {source: list(servers) for source, servers in found.items()}


def connect(
    plan: Plan, binding: Binding, peers: Mapping[str, Peer], declared: bool, warn: Callable[[str], None]
) -> tuple[dict[str, Transport], dict[str, Transport]]:
    """A transport for each source that has an address, and one for each local action.

    The descriptions' own servers are called only if `declared`, and if the user has named none: a slip in one name,
    or a source left out, must not send a trial run to the real service.
    """
    require_runnable(plan.theory, plan.query, binding)
    sources = binding.format.sources
    addresses = {name: url for name, agent in sources.items() if (url := peers.get(agent, Peer()).url)}
    reached = [sources[name] for name in addresses]
    for name, url in addresses.items():
        check_server(name, url)
    if declared and not addresses:
        unknown_peers = [name for name, peer in peers.items() if peer.url]
        if unknown_peers:
            hint = suggest(unknown_peers[0], sources) or f"it has {', '.join(sources)}"
            raise DylogError(Diagnostic(f"the workflow has no source called {code(unknown_peers[0])}", hint=hint))
        servers = declared_servers(plan, binding)
        reached = [agent for agent, urls in servers.items() if all(map(SERVER.fullmatch, urls))]
    local = _LocalActions(binding, addresses, _handled_failures(plan))
    transports: dict[str, Transport] = {
        x: WorkflowTransport(binding, peers.get(x, Peer()), addresses, warn) for x in reached
    }
    return transports, dict.fromkeys([*_MARKERS, *_ENDINGS, *binding.computations], local)


def _handled_failures(plan: Plan) -> set[Term]:
    """The failures of a workflow after which a policy's program has more to do, as its proof takes it to."""
    nodes = plan.graph.nodes

    def has_more_steps(start: int) -> bool:
        todo, seen = [start], {start}
        while todo:
            node = nodes[todo.pop()]
            if not isinstance(node, Branch | Let | End):
                return True
            todo += set(successors(node)) - seen
            seen.update(todo)
        return False

    return {
        n.event for n in nodes if isinstance(n, Act) and n.event.name in ("stop", "give_up") and has_more_steps(n.next)
    }


class _LocalActions:
    def __init__(self, binding: Binding, addresses: dict[str, str], handled_failures: set[Term]) -> None:
        self._binding, self._addresses, self._handled_failures = binding, addresses, handled_failures

    async def attempt(self, job: Job) -> Receipt | Failure:
        action = job.message.term
        if action.name in _MARKERS or t.plain(action) in self._handled_failures:
            return Receipt()
        if action.name in _ENDINGS:
            return Failure("failed", _ENDINGS[action.name])
        formula = self._binding.computations[action.name].formula
        expr = Expr.from_json(formula.value)
        try:
            if expr.has("opaque"):
                raise Unsendable(_ENDINGS["unsure"])
            return Receipt(
                value=Struct("value", (to_term(expr, evaluate_formula(formula, action.args, self._addresses)),))
            )
        except Unsendable as problem:
            return Failure("failed", str(problem))

    async def repeatable(self, job: Job) -> bool:
        return True

    async def close(self) -> None:
        pass
