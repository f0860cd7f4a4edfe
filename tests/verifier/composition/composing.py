"""Short ways to compose specs that are given as text."""

from planner.analysis.load import load_roles
from planner.analysis.soundness import report
from planner.analysis.verify_roles import Peer, Search, verify_system, verify_with
from planner.language import load_text
from planner.language.systems import IsSystem
from planner.symbolic.cfa.builder import Problem
from planner.symbolic.solver.budget import Budget
from planner.verifier.composition.check import Composition

FIT = ["finishes", "deadlock", "taken", "read", "race", "beliefs"]
PATIENCE = 600  # seconds: no test is to fail for want of time


def theories(common, roles):
    return [load_text(f"agent {name}. {common}\n{text}", f"{name}.dylog") for name, text in roles.items()]


def compose(common, **roles):
    first, *others = theories(common, roles)
    return verify_with(first, first.query(), [Peer(other) for other in others], search=Search(PATIENCE))


def roles_of(text):
    try:
        load_text(text)
    except IsSystem as system:
        return load_roles(system)
    raise AssertionError("it is no system")


def verified(text, **search):
    return verify_system(roles_of(text), Search(PATIENCE, **search))


def searched(common, roles, first_states):
    """With `first_states` at 0 it is BMC, and with very many the stubborn-set search."""
    subjects = [Problem(theory, theory.query()) for theory in theories(common, roles)]
    return report.verdicts(subjects[0], Composition(subjects, Budget(PATIENCE), first_states).findings())


def faults(verdicts):
    """The short names of the checks that fail, and the text of each other property that does. None is unknown."""
    unknown = [f"{verdict.text}: {verdict.reason}" for verdict in verdicts if verdict.verdict == "unknown"]
    assert not unknown, unknown
    names = FIT + [verdict.text for verdict in verdicts[len(FIT) :]]
    return {name for name, verdict in zip(names, verdicts, strict=True) if verdict.verdict == "fails"}
