"""`planner.Agent`: a BDI agent inside a Python program, which brings it messages, events and the time."""

from __future__ import annotations

import inspect
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping

from msgspec.structs import replace

from planner.agents.bdi.agent import BdiAgent
from planner.agents.bdi.state import AgentState
from planner.agents.member import USER, Call, Member, Output, Sent
from planner.agents.society.trace import TraceLog
from planner.agents.society.user_member import Ask, UserMember
from planner.analysis import load
from planner.analysis.recursion import deep_recursion
from planner.language import parse_condition, parse_term
from planner.language.patterns import structs
from planner.language.static.read_write_sets import temporal_fluents_read
from planner.model.ast import agent_rules
from planner.model.ast.theory import Condition, Theory, terms_in
from planner.model.diagnostics import Diagnostic, DylogError
from planner.model.logic import terms as t
from planner.model.logic.terms import Struct, Term, show
from planner.model.semantics.context import TrackedHistory
from planner.runtime.connection_setup import connect
from planner.runtime.core.conversation import Message
from planner.runtime.inputs import from_python
from planner.runtime.transports.python_actions import Functions
from planner.runtime.wire import term_json, term_python
from planner.runtime.wire.term_python import Compound, Value

_MOST_TURNS = 100_000


class Agent:
    """`send` gets each message that has passed the gate, and `ask` each that is for the user. `clock` gives seconds."""

    @deep_recursion()
    def __init__(
        self,
        spec: Theory | load.System | str | os.PathLike[str],
        *,
        query: str | None = None,
        inputs: Mapping[str, object] | None = None,
        actions: Functions | None = None,
        send: Callable[[Value], object] | None = None,
        ask: Ask | None = None,
        clock: Callable[[], float] = time.time,
        timeout: float = 30,
    ) -> None:
        theory = spec if isinstance(spec, Theory) else load.load_spec(spec)
        if not theory.life:
            problem = f"{theory.sources[0].name} has no reaction, decision or desire"
            raise DylogError(Diagnostic(problem, hint="to carry out a plan, call `planner.run`"))
        if any(map(inspect.iscoroutinefunction, (actions or {}).values())):
            raise DylogError("an Agent takes its turns in the caller's thread, so its actions cannot be `async`")
        asked = theory.query(query) if query or theory.queries else None
        given, effects = from_python(theory, inputs or {}), connect({}, actions or {})
        self._agent = BdiAgent(theory, asked, given, effects, os.urandom(16).hex(), timeout=load.seconds(timeout))
        self._send, self._clock, self._trace_log = send, clock, TraceLog([self._agent], None)
        self._user = UserMember(ask, self._trace_log) if ask else None
        self._is_acting = False
        self._deferred: deque[Callable[[], None]] = deque()

    @deep_recursion()
    def receive(self, message: str | Compound) -> None:
        term = self._term(message)
        if len(term.args) < 2 or not all(isinstance(party, Struct) for party in term.args[:2]):
            raise DylogError("the first two arguments of a message are its sender and its receiver")
        self._between_steps(lambda: self._deliver(Message(term)))

    @deep_recursion()
    def perceive(self, event: str | Compound) -> None:
        self._agent.require_perceivable(term := self._term(event))
        self._between_steps(lambda: self._process(self._agent, self._agent.perceive(term, self._clock())))

    def _between_steps(self, work: Callable[[], None]) -> None:
        """The step of an action whose function is running has been worked out already, and would undo this."""
        self._deferred.append(work)
        self._run_deferred()

    def _run_deferred(self) -> None:
        while self._deferred and not self._is_acting:
            self._deferred.popleft()()

    @deep_recursion()
    def step(self) -> bool:
        """Takes one turn: an action, a message, or a bout of thought. False if there was nothing to do."""
        if self._is_acting:
            raise DylogError("an action's function cannot take the agent's next turn, since this one is not over")
        self._process(self._agent, self._agent.tick(self._clock()))
        self._run_deferred()
        return self._agent.has_work

    @deep_recursion()
    def run(self) -> list[str]:
        """Takes turns until there is nothing more to do now, and gives the events that they made."""
        before = len(self._trace_log.lines)
        for _ in range(_MOST_TURNS):
            if not self.step():
                return [line.text for line in self._trace_log.lines[before:] if line.kind == "event"]
        raise DylogError(f"{self._agent.agent} is still busy after {_MOST_TURNS:,} turns; use `step`")

    @property
    def due(self) -> float | None:
        """The time at which it next has something to do, if nothing comes before."""
        return self._agent.due()

    @property
    def log(self) -> list[str]:
        """What has happened, as `dylog society` prints it."""
        return [str(line) for line in self._trace_log.lines]

    @property
    def decisions(self) -> list[str]:
        return sorted(self._shown(self._agent.decisions.held()))

    @deep_recursion()
    def why(self, decision: str | Compound) -> list[str]:
        """Empty for what has not been decided."""
        return self._shown(self._agent.decisions.why(self._term(decision)))

    @deep_recursion()
    def believes(self, condition: str) -> bool:
        state = self._agent.state
        asked = parse_condition(condition, state.theory.agent)
        if missing := _untracked(state, asked):
            hint = "an agent keeps only what some condition of its spec reads"
            raise DylogError(Diagnostic(f"{state.theory.agent} knows nothing of {missing[0]}", asked.span, hint))
        return state.machine.holds(state.point(), asked) is True

    def _shown(self, terms: Iterable[Term]) -> list[str]:
        return [self._agent.state.mask.scrub(show(term)) for term in terms]

    def _term(self, given: str | Compound) -> Struct:
        try:
            agent = self._agent.agent
            term = (
                term_json.checked(parse_term(given, agent))
                if isinstance(given, str)
                else term_python.from_python(given)
            )
        except term_json.Malformed as problem:
            raise DylogError(str(problem)) from None
        if not isinstance(term, Struct):
            raise DylogError("a message, an event or a decision has a name")
        return term

    def _deliver(self, message: Message) -> None:
        delivered = replace(message, term=self._trace_log.sent(message.term))
        self._process(self._agent, self._agent.take(delivered, self._clock()))

    def _process(self, member: Member, outputs: Iterable[Output]) -> None:
        sent = []
        for output in outputs:
            if isinstance(output, Call):
                self._is_acting = member is self._agent
                try:
                    _carry_out(output)
                finally:
                    self._is_acting = False
            elif isinstance(output, Sent):
                sent.append(output.message)
                if member.agent is not USER:
                    self._trace_log.sent(output.message.term)
            else:
                self._trace_log.record(member.agent, output)
        for message in sent:  # only now, since a callback may answer at once
            self._post(message)

    def _post(self, message: Message) -> None:
        term = t.plain(message.term)
        assert isinstance(term, Struct)
        if term.args[0] is USER:
            self._deliver(message)
        elif term.args[1] is USER and self._user:
            self._process(self._user, self._user.take(Message(term), self._clock()))
        elif self._send:
            self._send(term_python.to_python(term))


def _untracked(state: AgentState, asked: Condition) -> list[str]:
    """What the condition reads and the state does not hold, so that False would be no answer."""
    theory, kept, needed = state.theory, state.machine.context.needs, TrackedHistory(state.theory, state.query, [asked])
    parts = [part for term in terms_in(asked) for part in structs(term)]
    timeless = set(agent_rules.TIMELY) - temporal_fluents_read(theory, state.query)
    found = [f"`{part.name}`" for part in parts if part.key in timeless]
    found += [show(part) for part in parts if part.name == t.INPUT and part.args[0] not in theory.inputs]
    found += [f"who learns `{name}`" for name, _ in needed.fluents.keys() - kept.fluents.keys() if not kept.any_fluent]
    if needed.senders > kept.senders or needed.receptions > kept.receptions:
        found.append("where received values come from and go")
    return found


def _carry_out(call: Call) -> None:
    """An ordinary function never suspends the coroutine that calls it, so that needs no event loop."""
    attempt = call.transport.attempt(call.job)
    try:
        attempt.send(None)
    except StopIteration as done:
        call.result = done.value
    else:
        attempt.close()
        raise DylogError(f"the function for `{call.job.message.term.name}` waits for an event loop")
