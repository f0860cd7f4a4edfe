"""Times how an agent with many decisions takes in one new fact: python benchmarks/decisions.py [DECISIONS].

Each trip goes by rail, bus or boat, and no two trips in a row go the same way, so all decisions hang together.
"""

import statistics
import sys
import time

import planner
from planner.language import load_text

SPEC = """agent me. use alpha. authority(news, _).
abducible go(_, _).
initially goal(trip(N)) if N in 1..{trips}.
trip(N) <- Way in [rail, bus, boat], go(N, Way).
go(N, Way), go(N + 1, Way) -> false.
go(N, Way), Way != boat, strike(N) -> false.
{facts}
"""


def many_trips(trips, facts=""):
    agent = planner.Agent(load_text(SPEC.format(trips=trips, facts=facts)))
    agent.run()
    return agent


def seconds(work, *arguments):
    began = time.process_time()
    work(*arguments)
    return time.process_time() - began


def main(trips):
    agent = many_trips(trips)

    def tell(trip):
        agent.receive(f"inform(news, me, strike({trip}))")
        agent.run()

    before = set(agent.decisions)
    struck = range(5, trips, trips // 20)
    revisions = [seconds(tell, trip) for trip in struck]
    anew = statistics.median(seconds(many_trips, trips, "initially strike(5).") for _ in range(3))
    print(f"{len(agent.decisions)} decisions; {len(struck)} strikes changed {len(before - set(agent.decisions))}")
    print(f"from scratch  {anew * 1000:8.1f} ms")
    print(f"one new fact  {statistics.median(revisions) * 1000:8.1f} ms, at most {max(revisions) * 1000:.1f} ms")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
