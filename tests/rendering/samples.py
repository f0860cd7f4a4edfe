"""Plans built by hand, so that what is drawn does not depend on the planner's choices."""

import shutil

import pytest

from planner.language import load_text, parse_condition, parse_term
from planner.model.logic.terms import quote
from planner.model.plans.graph import Act, Arm, Branch, Case, End, Let, Plan, PlanGraph, Sense, Wait

needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")

HOSTILE = '"><script>alert(1)</script> & &lt; \\N \\" ]]> `*x*` $$y$$ #1; {a|b} 映画 فيلم'
THEORY = load_text(
    """agent me.
    input budget: int.
    message ask(From, To, What).
    message offer(From, To, Price).
    message busy(From, To).
    local pay(_).
    look senses open.
    query q: do look; ask(self, shop, x); (offer(shop, self, P: int); pay(P) | busy(shop, self) | after(30)).
    """,
    "shop.dylog",
)


def term(text):
    return parse_term(text, THEORY.agent)


def plan_of(*nodes):
    return Plan(THEORY, THEORY.query(), PlanGraph(nodes))


def every_kind(what="tea"):
    """Each kind of node, a loop, and a part that two branches share."""
    price = term("P")
    return plan_of(
        Sense(term("look"), (Arm(term("open"), (), 1), Arm(term("-open"), (), 8))),
        Act(term(f"ask(me, shop, {quote(what)})"), 2),
        Wait(
            (
                Arm(term("offer(shop, me, P: int)"), (price,), 3),
                Arm(term("busy(shop, me)"), (), 1),
                Arm(term("after(30)"), (), 6),
            )
        ),
        Branch((Case(parse_condition("P <= $budget", THEORY.agent), 4), Case(None, 6))),
        Let(((term("Total"), term("P + 1")),), ((term("Cheap"), parse_condition("P < 5", THEORY.agent)),), 5),
        Act(term("pay(Total)"), 8, ("from shop",)),
        Act(term("ask(me, friend, tea)"), 7, ()),
        Wait((Arm(term("busy(friend, me)"), (), 9),)),
        End(),
        Act(term("pay(0)"), 8),
    )


def diamonds(count):
    """2 ** count paths."""
    nodes = []
    for n in range(count):
        replies = [term(f"busy(shop({n}), me)"), term(f"offer(shop({n}), me, 1)")]
        nodes += [Act(term(f"ask(me, shop({n}), tea)"), 2 * n + 1), Wait(tuple(Arm(r, (), 2 * n + 2) for r in replies))]
    return plan_of(*nodes, End())
