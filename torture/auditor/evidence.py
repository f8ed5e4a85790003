"""The journals' entries, put together write by write, and the verdict that is drawn from them."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field


@dataclass
class Write:
    label: str
    tenant: str
    door: str
    kind: str
    """`delivery`, `correction`, `substitute`, `states`, `withdrawal` or `erasure`."""
    sent_us: int
    rows: list
    version_us: int | None
    target: str | None
    """The label that a withdrawal names, or the location that an erasure does."""
    attempts: int = 0
    refusals: int = 0
    doubted_us: int = 0
    """When an attempt last ended with no clear answer."""
    receipts: list = field(default_factory=list)
    listings: list = field(default_factory=list)
    """Each time that the server lists it as stored."""

    @property
    def is_refused(self):
        """One attempt with no clear answer is enough to leave the outcome open."""
        return self.refusals == self.attempts

    @property
    def recorded_us(self):
        """None if it is not stored. No list names an erasure, so its receipt has to do."""
        witnesses = self.receipts if self.kind == "erasure" else self.listings
        return min((one["recorded_us"] for one in witnesses), default=None)

    def __str__(self):
        return f"{self.label} ({self.door}, tenant {self.tenant})"


class Evidence:
    def __init__(self, entries):
        self.entries = defaultdict(list)
        for entry in entries:
            self.entries[entry["event"]].append(entry)
        self.writes = {entry["label"]: _write(entry) for entry in self.entries["write"]}
        for attempt in self.entries["attempt"]:
            self.writes[attempt["label"]].attempts += 1
        for answer in self.entries["answer"]:
            write = self.writes[answer["label"]]
            write.refusals += answer["outcome"] == "refused"
            if answer["outcome"] == "unknown":
                write.doubted_us = answer["at_us"]
            if answer["outcome"] == "acknowledged":
                write.receipts.append(answer)
        self.strangers = []
        """What a tenant lists as stored, although none of its clients sent it."""
        for listing in self.entries["listed"]:
            write = self.writes.get(listing["label"])
            is_known = write is not None and write.tenant == listing["tenant"]
            (write.listings if is_known else self.strangers).append(listing)

    def history(self):
        """The writes that are stored, in the order of their recording."""
        stored = [write for write in self.writes.values() if write.recorded_us is not None]
        return sorted(stored, key=lambda write: write.recorded_us)

    def erasures(self, tenant):
        own = (write for write in self.writes.values() if write.tenant == tenant)
        return [write for write in own if write.kind == "erasure"]


@dataclass
class Verdict:
    counts: Counter = field(default_factory=Counter)
    violations: list = field(default_factory=list)
    """Pairs of a kind and a sentence."""

    def violate(self, kind, sentence):
        self.violations.append((kind, sentence))

    @property
    def kinds(self):
        return Counter(kind for kind, _ in self.violations)


def _write(entry):
    return Write(
        **{name: entry[name] for name in ("label", "tenant", "door", "kind")},
        sent_us=entry["at_us"],
        rows=entry.get("rows", []),
        version_us=entry.get("version_us"),
        target=entry.get("target"),
    )
