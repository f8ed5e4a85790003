"""What the words of a status column say about a value's quality."""

import re

from domain.vocabulary import Quality
from edmd_flight.formats.spreadsheet.words import folded

# From the worst to the best, because `ungültiger Ersatzwert` is not to be billed.
_WORDS = {
    Quality.FAULTY: (
        r"^(g|20)$|gestoert|stoerung|fehlerhaft|ungueltig|unplausibel|fraglich|faulty|invalid|error|"
        r"nicht (belastbar|verwendbar|gueltig|plausibel)|not valid"
    ),
    Quality.UNKNOWN: r"^(f|z30)$|fehlt|fehlend|unbekannt|missing|unknown",
    Quality.PRELIMINARY: r"^(v|z18)$|vorlaeufig|preliminary|provisional",
    Quality.ESTIMATED: r"^(l3|187|201)$|schaetz|prognose|estimate",
    Quality.SUBSTITUTED: r"^(e|l2|67)$|ersatz|ersetzt|interpol|substitute",
    Quality.CORRECTED: r"korrigiert|corrected",
    Quality.CALCULATED: r"^79$|[be]e?r?rechnet|rechnerisch|calculated",
    Quality.MEASURED: (
        r"^(w|l1|220|ok|)$|\b(wahr(er)?|gemessen(er)?|messwert|messung|abgelesen(er)?|gueltig(er)?|"
        r"plausibel|original(wert)?|measured|actual|valid|real)\b"
    ),
}
_DENIAL = re.compile(r"\b(nicht|kein\w*|not|no)\b")


def known_quality(status: str) -> Quality | None:
    text = folded(status)
    for quality, names in _WORDS.items():
        if re.search(names, text):
            return None if quality != Quality.FAULTY and _DENIAL.search(text) else quality
    return None


def stated_qualities(statuses: list[str]) -> dict[str, Quality]:
    """The meanings that the user gave as WORD=QUALITY, by folded word."""
    pairs = (status.rpartition("=") for status in statuses)
    return {folded(word.strip()): Quality[name.strip().upper()] for word, _, name in pairs}
