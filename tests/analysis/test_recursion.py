"""A library must leave its host as it found it."""

import subprocess
import sys

import pytest

from planner.analysis.recursion import FRAMES, deep_recursion

HOST = """
import resource, sys
import planner

def limits():
    return sys.getrecursionlimit(), resource.getrlimit(resource.RLIMIT_STACK)

before = limits()
items = ", ".join(["$card", *map(str, range(5000))])
spec = planner.load(text=f'''
    agent me. input card: text. message show(From, To, What). show(self, bob, L) causes shown(L).
    query q: do show(self, bob, [{items}]) goal shown(_).''')
assert limits() == before
report, planning = planner.verify(spec), planner.plan(spec)
assert report and "holds" in repr(report) and "4999" in repr(planning)
result = planner.run(planning, inputs={"card": "1234"}, replies=[])
assert result and len(result.ask("shown(L)")[0]["L"]) == 5001 and repr(result)
try:
    planner.load(text="agent")
except planner.DylogError:
    assert limits() == before
    print("as found")
"""


@pytest.mark.slow
def test_long_lists_work_and_the_limits_are_put_back():
    pytest.importorskip("resource", reason="only Unix has a limit on the stack")
    done = subprocess.run([sys.executable, "-c", HOST], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("as found\n", "")


def test_the_last_of_overlapping_calls_puts_the_limit_back():
    before, first, second = sys.getrecursionlimit(), deep_recursion(), deep_recursion()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert sys.getrecursionlimit() == FRAMES
    second.__exit__(None, None, None)
    assert sys.getrecursionlimit() == before < FRAMES
