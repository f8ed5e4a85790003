"""Judges a run by its journals. It uses the standard library alone, and asks no server."""

from .evidence import Evidence, Verdict
from .model import Model
from .reads import check_reads
from .sufficiency import check_sufficiency
from .writes import check_erasures, check_failures, check_writes


def audit(entries, least):
    """`least` gives for some of the verdict's counts how high they must be to prove anything."""
    evidence, verdict = Evidence(entries), Verdict()
    check_writes(evidence, verdict)
    check_reads(evidence, Model(evidence.history()), verdict)
    check_erasures(evidence, verdict)
    check_failures(evidence, verdict)
    check_sufficiency(evidence, least, verdict)
    return verdict
