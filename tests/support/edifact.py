"""MSCONS messages, written out segment by segment."""

from datetime import UTC, datetime, timedelta

MALO = "41373559241"
MELO = "DE0001234567800000000000000000001"
SENDER = "9900000000003"
START = datetime(2025, 7, 6, 22, tzinfo=UTC)


def dtm(qualifier, instant):
    return f"DTM+{qualifier}:{instant:%Y%m%d%H%M}?+00:303"


def line(code, *segments):
    return ["LIN+1", f"PIA+5+{code.replace(':', '?:')}:SRW", *segments]


def profile(*quantities, code="1-1:1.29.0", start=START, minutes=15):
    """A quantity is a number, or all of a QTY's element, such as `67:1.5`."""
    step, segments = timedelta(minutes=minutes), []
    for nth, quantity in enumerate(map(str, quantities)):
        segments += [
            f"QTY+{quantity if ':' in quantity else f'220:{quantity}'}",
            dtm(163, start + nth * step),
            dtm(164, start + (nth + 1) * step),
        ]
    return line(code, *segments)


def state(quantity, instant, code="1-1:1.8.0"):
    return line(code, f"QTY+220:{quantity}", dtm(7, instant))


def location(id_, *segments):
    return ["NAD+DP", f"LOC+172+{id_}", *segments]


def amount(quantity, start, end, *statuses, code="1-1:1.9.0"):
    quantity = quantity if ":" in str(quantity) else f"220:{quantity}"
    return line(code, f"QTY+{quantity}", dtm(163, start), dtm(164, end), *statuses)


def message(
    *body, pid=13025, number="D1", issued="202507080600", head=(), at=MALO, function=9, kind=7
):
    segments = [
        "UNH+1+MSCONS:D:04B:UN:2.4c",
        f"BGM+{kind}+{number}+{function}",
        f"DTM+137:{issued}?+00:303",
        *head,
        *([f"RFF+Z13:{pid}"] if pid else []),
        f"NAD+MS+{SENDER}::293",
        "NAD+MR+9900000000010::293",
        "UNS+D",
        *(location(at, *body) if at else body),
    ]
    return [*segments, f"UNT+{len(segments) + 1}+1"]


def cancellation(cancelled, number="C1", issued="202507200600", at=None):
    """As the handbook has it, it names no location unless one is given."""
    body, head = [] if at else ["NAD+DP", "LOC+172"], [f"RFF+ACW:{cancelled}"]
    return message(*body, pid=13006, number=number, issued=issued, head=head, at=at, function=1)


def interchange(*messages):
    segments = [
        f"UNB+UNOC:3+{SENDER}:500+9900000000010:500+250708:0600+R1++TL",
        *(segment for each in messages for segment in each),
        f"UNZ+{len(messages)}+R1",
    ]
    return "".join(f"{segment}'" for segment in segments).encode("latin-1")
