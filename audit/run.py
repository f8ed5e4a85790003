"""One seed: a utility gets its faults, is checked, has them mended, and is checked again."""

from collections import Counter
from dataclasses import dataclass, field
from random import Random

import pyarrow as pa

from audit.check import check_diff, check_month, check_same
from audit.doors import Doors, Refused
from audit.month import WITH_CLOCK_CHANGE, Month
from audit.scene import Scene
from audit.views import read_billing, read_diff, read_lines, read_views


@dataclass
class Verdict:
    counts: Counter = field(default_factory=Counter)
    violations: list[tuple[str, str, str]] = field(default_factory=list)
    """Each has its kind, the scene in which it arose, and a sentence."""

    @property
    def kinds(self):
        return Counter(kind for kind, *_ in self.violations)


def run_seed(server, seed, cases, is_small=False, until=None):
    """Audits one utility on an empty tenant, or stops at a violation of the kind `until`.

    A small utility has one kind of customer for each case, and gets its days in bundles.
    """
    rng = Random(seed)
    month = Month(WITH_CLOCK_CHANGE[seed % 2], 31 if is_small else rng.randrange(31, 62))
    run = _Run(Doors(server), month)
    for case in cases:
        chance = Random(f"{seed} {case.name}")
        for kind in [chance.choice(case.kinds)] if is_small else case.kinds:
            name, number = f"{case.name}/{kind.name}", len(run.scripts)
            chance = Random(f"{seed} {name}")
            scene = Scene(name, number, run.doors, month, chance, 16 if is_small else 1)
            run.scripts[scene] = _script(case, kind, scene)
    try:
        for _ in run.close_month(archives_history=seed % 4 >= 2):
            if until in run.verdict.kinds:
                break
    except (Refused, pa.ArrowException) as error:
        run.verdict.violations.append(("failed read", "the portfolio", str(error)))
    return run.verdict


def _script(case, kind, scene):
    """Pauses after the history and after the faults. It then yields whether it had a remedy."""
    subject, late_history = kind, None
    if not case.sets_itself_up:
        subject = _customer(scene, kind)
        if scene.arrival == "out of order" and scene.rng.random() < 0.5:
            late_history = subject.history
        else:
            scene.send(subject.register, subject.history)
    yield
    steps = case.act(scene, subject) or iter(())
    has_remedy = next(steps, False) is None
    if late_history:
        scene.send(subject.register, late_history)
    yield
    next(steps, None)
    for location in scene.locations:
        location.expect_no_block()
    yield has_remedy


def _customer(scene, kind):
    location = scene.location(kind)
    match scene.rng.choice(("plain", "behind a MeLo", "switch", "no master data")):
        case "no master data":
            location.supplies = []
            return location
        case "behind a MeLo":
            location.melo_id = scene.new_melo_id()
        case "switch":
            scene.switch_supplier(location)
    return scene.enrol(location)


class _Run:
    def __init__(self, doors, month):
        self.doors, self.month, self.scripts, self.verdict = doors, month, {}, Verdict()

    @property
    def locations(self):
        return [location for scene in self.scripts for location in scene.locations]

    def close_month(self, archives_history):
        """Pauses after each check."""
        self._advance()
        if archives_history:
            self.doors.wire.archive()
        self._advance()
        faulty = yield from self._check_both_tiers("faulty")
        self.verdict.counts.update(
            scenes=len(self.scripts),
            locations=len(self.locations),
            values=sum(len(location.truth) for location in self.locations),
            blocked=sum(row["billing_blocked"] for row in faulty.billing.values()),
        )
        had_remedy = self._advance()
        self.verdict.counts["remedies"] += sum(had_remedy.values())
        mended = yield from self._check_both_tiers("mended")
        untouched = {
            location.key
            for scene in self.scripts
            if had_remedy.get(scene) is False
            for location in scene.locations
        }
        diff = read_diff(self.doors, faulty.name)
        past = read_billing(self.doors, self.month, as_of=faulty.as_of)
        lines = read_lines(self.doors, faulty.name)
        self._note("afterwards", check_diff(faulty, mended, diff, untouched))
        self._note("afterwards", check_same("billing as of the faults", faulty.billing, past))
        self._note("afterwards", check_same("the frozen lines", faulty.lines, lines))

    def _advance(self):
        """Runs each script up to its next pause, and gives what it yields there."""
        yielded = {}
        for scene, script in self.scripts.items():
            try:
                yielded[scene] = next(script, False)
            except (Refused, pa.ArrowException) as error:
                self.verdict.violations.append(("refusal", str(scene), str(error)))
            while scene.complaints:
                self.verdict.violations.append(("wrong answer", str(scene), scene.complaints.pop()))
        return yielded

    def _check_both_tiers(self, stage):
        hot = self._check(f"{stage}-hot")
        yield
        self.verdict.counts["values archived"] += self.doors.wire.archive()["archived_rows"]
        archived = self._check(f"{stage}-archived")
        self._note(stage, check_same("billing, hot and archived", hot.billing, archived.billing))
        yield
        return hot

    def _check(self, stage):
        malo_ids = sorted({location.id for location in self.locations})
        views = read_views(self.doors, self.month, malo_ids, stage)
        self._note(stage, check_month(self.locations, views))
        return views

    def _note(self, stage, violations):
        for kind, subject, sentence in violations:
            scene = next((str(each) for each in self.scripts if subject in each.ids), "no scene")
            self.verdict.violations.append((kind, scene, f"{stage}: {subject}: {sentence}"))
