"""Names in the language for the things that a workflow names."""

import re
from collections.abc import Hashable, Iterable
from itertools import count

from planner.importers.inputs import CREDENTIALS

_RESERVED = (
    "self skip if then else end while do for in not and or implies mod is true false null other int bool text fresh "
    "done topic after learns came_from agent use input initially secret assumable message names local chance query "
    "given goal always never sometimes hides from except terminates minimize cost costs expects possible causes may "
    "cause senses workflow computed begin succeed unsure unavailable finish stop give_up reaches output party "
    "called called_twice succeeded succeeded_twice completed"
)


def _word(text: str) -> str:
    word = re.sub(r"[^A-Za-z0-9_]+", "_", text).strip("_")[:60]
    return word if word[:1].isalpha() else f"x{word}"


def _name(text: str) -> str:
    return re.sub(r"^[A-Z]+(?![a-z])|^[A-Z]+(?=[A-Z])|^[A-Z]", lambda match: match[0].lower(), _word(text))


def atom(text: str) -> str:
    """`BnplApi` is `bnplApi`, `PAR` is `par` and `get-token` is `get_token`."""
    word = _name(text)
    return f"{word}_" if word in _RESERVED.split() else word


def variable(text: str) -> str:
    word = "".join([part[:1].upper() + part[1:] for part in _word(text).split("_")])
    return f"{word}_" if word in ("B", "M", "U") else word  # these are operators


def input_name(dotted: str) -> str:
    return _name(dotted.replace("*", "rest").removeprefix(f"{CREDENTIALS}."))


class Names:
    """Gives each thing a name of its own: the one that it asks for or, if that is taken, that with a number."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.of: dict[Hashable, str] = {}
        self._taken = set(taken)

    def give(self, thing: Hashable, wanted: str) -> str:
        if thing not in self.of:
            options = (wanted if n == 1 else f"{wanted}_{n}" for n in count(1))
            self.of[thing] = next(name for name in options if name not in self._taken)
            self._taken.add(self.of[thing])
        return self.of[thing]
