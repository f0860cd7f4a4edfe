"""The steps and fluents that stand behind `FLUENT comes from STEP`. No spec can write their names."""

from planner.model.ast.theory import ComesFrom, Theory
from planner.model.logic import terms as t
from planner.model.logic.terms import Key, Struct, Var

MODEL = Struct("model")
"""The party that picks the calls of `any_calls`."""
ANY_CALLS, SEES = ("any_calls", 1), "model_sees"
OK = Struct("ok")
STOPPED = Struct("not made")
"""The step that a proof takes in place of a call or a look-up that the model has asked for."""
_LACKS = " lacks a look-up"


def pick_name(tool: str) -> str:
    """Of the message in which the model asks for a call."""
    return f"model_calls_{tool}"


def need_name(source: ComesFrom) -> str:
    """Of the message that gives a proof the key of a look-up."""
    return f"needs {source.fluent.name}"


def quiet(message: Struct) -> Struct:
    """A look-up's own copy of a message. It has the same laws under another name, so it is no `done` event."""
    return Struct(f"look up {message.name}", message.args)


def is_call(event: Struct) -> bool:
    """Of a message that a guard sends: whether it is a call that the model has asked for."""
    return event.name.isidentifier() and event.name != SEES


def is_bookkeeping(event: Struct) -> bool:
    """Whether only a proof takes this step. A look-up's own call and reply really happen."""
    is_look_up = event.name.startswith(quiet(Struct("")).name)
    return not (is_call(event) or is_look_up) or event.name.startswith(pick_name(""))


def is_generated(name: str) -> bool:
    return not name.isidentifier() or name == SEES or name.startswith(pick_name(""))


def key_of(source: ComesFrom) -> list[Var]:
    asked = t.variables(source.step)
    return [var for var in t.variables(source.fluent) if var in asked]


def is_question(source: ComesFrom) -> bool:
    """A fluent with no open place is a yes or a no, as a confirmation is. It lasts for one call."""
    return key_of(source) == t.variables(source.fluent)


def known(source: ComesFrom) -> Struct:
    """An action, and the fluent that it causes: the look-up for this key has been made, whatever it found."""
    return Struct(f"looked up {source.fluent.name}", tuple(key_of(source)))


def forget(source: ComesFrom) -> Struct:
    """An action after which no instance is known."""
    return Struct(f"forget {source.fluent.name}/{len(source.fluent.args)}")


def lacking(event: Struct) -> Struct:
    """A defined predicate: a rule or a law of this event reads something that has not been looked up."""
    return Struct(event.name + _LACKS, event.args)


def is_demand_rule(theory: Theory, key: Key) -> bool:
    """Whether it is the `lacking` of a message."""
    return key[0].endswith(_LACKS) and (key[0].removesuffix(_LACKS), key[1]) in theory.messages
