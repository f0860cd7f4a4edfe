"""The room: `dylog society vacuum.dylog --actions room.py`."""

_DIRT = {(0, 2), (1, 1), (2, 2)}


def look(x, y):
    return (x, y) in _DIRT


def suck(x, y):
    _DIRT.remove((x, y))
