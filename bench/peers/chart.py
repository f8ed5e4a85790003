"""A panel of bars for each step that edmd and its peers share."""

import matplotlib as mpl
from matplotlib.figure import Figure

from bench.peers.targets import BARE, EDMD, PEERS, rate_of

COLOURS = {EDMD: "#0b6bcb", **dict.fromkeys(PEERS, "#8a94a0"), BARE: "#d3d8de"}
COLUMNS = 3

RATE = ("million intervals a second", lambda step: rate_of(step) / 1e6)
LATENCY = ("p95 in ms; less is better", lambda step: 1000 * step["p95_secs"])
SIZE = ("bytes an interval; less is better", lambda step: step["bytes_per_interval"])
PANELS = (
    ("Ingest of whole days", "month", "ingest", RATE),
    ("Ingest of single values", "week", "single values", RATE),
    ("Billing, or bare sum and max", "month", "billing", RATE),
    ("The month's export", "month", "export", RATE),
    ("The week's export", "week", "export", RATE),
    ("One MaLo's year", "year", "look-up", LATENCY),
    ("The month's size", "month", "cold size", SIZE),
    ("The households' size", "households", "cold size", SIZE),
    ("The households' export", "households", "export", RATE),
)


def draw(raw, path):
    panels = [
        (title, raw["parts"][part][step], measure)
        for title, part, step, measure in PANELS
        if step in raw["parts"].get(part, {})
    ]
    rows = -(-len(panels) // COLUMNS)
    figure = Figure(figsize=(11, 0.4 + 2.1 * rows), layout="constrained")
    figure.supxlabel(raw["hardware"], fontsize=9)
    for number, (title, step, (unit, value_of)) in enumerate(panels, 1):
        names = [name for name in COLOURS if name in step]
        axes = figure.add_subplot(rows, COLUMNS, number)
        values = [value_of(step[name]) for name in names]
        axes.bar_label(axes.barh(names, values, color=[*map(COLOURS.get, names)]), fmt=" %.3g")
        axes.set_title(title, loc="left", fontsize=11, fontweight="bold")
        axes.set(xlabel=unit, xticks=[], xlim=(0, 1.2 * max(values)))
        axes.invert_yaxis()
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "peers"}):
        figure.savefig(path, metadata={"Date": None})
