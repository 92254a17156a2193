"""A long recording at a glance: where there is speech, text and a fault."""

from collections.abc import Iterable

import numpy as np

from app.plots.figure import HEAT, INK, LINE, MUTED, PAPER, Canvas, Figure, Span, as_bytes
from engine.correction.voice import STEP_S
from engine.recording import Recording
from engine.transcript import Transcript

COLUMNS = 700
ROWS = ("faults", "text", "speech")
COLOURS = (PAPER, MUTED, HEAT[2][1], "var(--better)", "var(--worse)")
SPEECH, TEXT, REPAIRED, UNREPAIRED = range(1, len(COLOURS))


def overview(recording: Recording, transcript: Transcript, window: int) -> Figure:
    """The window on show is outlined."""
    step_s = transcript.duration_s / COLUMNS
    cells = np.zeros((len(ROWS), COLUMNS))

    def paint(row: str, colour: int, spans_s: Iterable[Span]) -> None:
        for start_s, end_s in spans_s:
            cells[ROWS.index(row), int(start_s / step_s) : int(end_s / step_s) + 1] = colour

    for each in recording.windows:
        if each.audible:
            voiced_s = each.start_s + np.flatnonzero(each.voice.probability > 0.5) * STEP_S
            cells[ROWS.index("speech"), (voiced_s / step_s).astype(int).clip(max=COLUMNS - 1)] = SPEECH
    paint("text", TEXT, ((word.start_s, word.end_s) for word in transcript.words))
    for colour, repaired in ((REPAIRED, True), (UNREPAIRED, False)):
        paint("faults", colour, ((f.start_s, f.end_s) for f in transcript.faults if f.repaired == repaired))

    canvas = Canvas(68, {"l": 48, "r": 12, "t": 4, "b": 20})
    time = {"range": (0, transcript.duration_s), "ticksuffix": " s", "fixedrange": True}
    rows = {"tickvals": list(range(len(ROWS))), "ticktext": ROWS, "fixedrange": True, "linecolor": LINE}
    axes = canvas.add_axes((0, 1), (0, 1), time, rows)
    canvas.data.append(
        axes
        | {"type": "heatmap", "z": as_bytes(cells), "x0": step_s / 2, "dx": step_s, "ygap": 3}
        | {"zmin": 0, "zmax": len(COLOURS) - 1, "showscale": False}
        | {"colorscale": [[index / (len(COLOURS) - 1), colour] for index, colour in enumerate(COLOURS)]}
        | {"hovertemplate": "%{x:.0f} s<extra></extra>"}
    )
    shown = transcript.segments[window]
    place = {"x0": shown.start_s, "x1": shown.end_s, "yref": "paper", "y0": 0, "y1": 1}
    canvas.shapes.append(place | {"line": {"color": INK, "width": 2}})
    return canvas.figure()
