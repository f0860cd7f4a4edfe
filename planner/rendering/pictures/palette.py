"""The colours of every picture. Shapes differ too, so that nothing rests on colour alone."""

INK, GREY, PALE, RED, GREEN = "#1f2430", "#667085", "#b4bbc8", "#c62828", "#1b7f43"
_BLUE, _AMBER, _VIOLET = ("#dceafe", "#2563c4"), ("#fdf0cf", "#a86a00"), ("#ece2fb", "#7444c0")
_PLAIN = ("#ffffff", GREY)

# The fill and the outline of each kind of step.
COLOURS = {
    "send": _BLUE,
    "receive": _AMBER,
    "after": _AMBER,
    "wait": _AMBER,
    "sense": _VIOLET,
    "outcome": _VIOLET,
    "action": ("#eceef2", GREY),
    "end": ("#dcf3e4", GREEN),
    "done": ("#dcf3e4", GREEN),
    "short": ("#f1f2f5", GREY),
    "failed": ("#ffe6d5", "#b54708"),
    "detail": ("#ffffff", PALE),
    "suspect": ("#fff3b0", RED),
    "fault": ("#fde3e1", RED),
}
TONES = {"unsafe": COLOURS["fault"], "unused": ("#ffffff", PALE)}


def colours(kind: str, tone: str = "") -> tuple[str, str]:
    return TONES.get(tone) or COLOURS.get(kind, _PLAIN)
