"""All that a society is made from. The journal holds this manifest, so `resume` needs no options and no spec."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import msgspec

from planner.language import load
from planner.language.files import SUFFIX
from planner.model.ast.theory import Theory
from planner.model.diagnostics import Source
from planner.model.logic.terms import Struct
from planner.runtime.connection_setup import Setup
from planner.runtime.journal import entries


class Manifest(msgspec.Struct, frozen=True):
    """`texts` has each spec and all that it uses, by name. A role is `SYSTEM:ROLE`.

    `inputs` is by agent, so it must be sealed.
    """

    specs: list[str]
    texts: dict[str, str]
    sends: list[Struct]
    seed: int
    queries: list[str]
    inputs: dict[str, dict[str, Any]]
    setup: Setup
    until: float | None
    most_steps: int
    http: bool
    version: Literal[1] = 1
    selective: bool | msgspec.UnsetType = msgspec.UNSET  # a manifest is found by its bytes, so these stay as they were

    def __repr__(self) -> str:
        return "<Manifest>"

    def theories(self) -> list[Theory]:
        def read(name: str, user: Source | None, library: bool) -> Source:
            if library:
                name = f"protocols/{name}{SUFFIX}"
            elif user:
                name = os.path.realpath(os.path.join(os.path.dirname(user.name), name))
            elif name not in self.texts:
                name, _, role = name.rpartition(":")
                return Source(name, self.texts[name], role=role)
            return Source(name, self.texts[name], is_library=library)

        return [load(spec, read) for spec in self.specs]


def sources_of(theories: Sequence[Theory]) -> tuple[list[str], dict[str, str]]:
    """The `specs` and the `texts` of a manifest."""
    sources = [source for theory in theories for source in theory.sources]
    texts = {x.name if x.is_library else os.path.realpath(x.name): x.text for x in sources}
    specs = [replace(theory.sources[0], name=os.path.realpath(theory.sources[0].name)).title for theory in theories]
    return sorted(specs), dict(sorted(texts.items()))


encode = entries.encode
decode = msgspec.json.Decoder(Manifest, dec_hook=entries.decode_term).decode
