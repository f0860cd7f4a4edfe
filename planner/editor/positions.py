"""Between offsets in a source and the protocol's positions, whose columns count units of the agreed encoding."""

from bisect import bisect_right
from itertools import accumulate

from lsprotocol import types as lsp
from pygls.workspace import PositionCodec

from planner.model.diagnostics import Source, Span


def offset_of(position: lsp.Position, source: Source, codec: PositionCodec) -> int:
    if position.line >= len(source.lines):
        return len(source.text)
    ends = list(accumulate(map(codec.client_num_units, source.lines[position.line])))
    return source.line_starts[position.line] + bisect_right(ends, position.character)


def range_of(span: Span, codec: PositionCodec) -> lsp.Range:
    ends = [Span(span.source, offset, offset) for offset in (span.start, span.end)]
    places = [lsp.Position(end.line - 1, end.column - 1) for end in ends]
    return lsp.Range(*[codec.position_to_client_units(span.source.lines, place) for place in places])
