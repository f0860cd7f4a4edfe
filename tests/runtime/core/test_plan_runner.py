import gc

from planner.language import parse_term
from planner.model.semantics.store import Bucket
from planner.runtime.core import plan_runner
from tests.runtime.samples import planned

SPEC = """agent me. message ping(From, To, I). message bye(From, To).
ping(_, self, I) causes seen(I).
loop is (ping(bob, self, _: int); loop) | bye(bob, self).
query q: do loop."""


def stored_facts():
    gc.collect()
    return sum(len(each.facts) for each in gc.get_objects() if type(each) is Bucket)


def test_the_memo_of_steps_does_not_keep_a_copy_of_the_facts_for_each_step(monkeypatch):
    monkeypatch.setattr(plan_runner, "_REMEMBERED_SIZE", 2_000)
    role = plan_runner.PlanRunner(planned(SPEC), {})
    position, before = role.first, stored_facts()
    for number in range(300):
        position = role.move(position, parse_term(f"ping(bob, me, {number})", role.agent)).position
    assert stored_facts() - before < 4_000  # a copy for each step would be 90,000
