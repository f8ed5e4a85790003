"""The planted bugs: the case that brings each out, and how it must show."""

from dataclasses import dataclass

from audit.cases import formulas, implausible, master_data, missing, sound, sources
from audit.cases.case import Case
from audit.run import run_seed


@dataclass(frozen=True)
class Bug:
    name: str
    """That of its function in `bugs`."""
    case: Case
    shows_as: str
    """The kind of violation that counts as catching it."""

    def is_caught(self, running_server, seed):
        with running_server(self.name, self.name) as server:
            verdict = run_seed(server, seed, [self.case], is_small=True, until=self.shows_as)
        return self.shows_as in verdict.kinds


BUGS = (
    Bug("history_ignored", implausible.thousand_times_too_little, "missed block"),
    Bug("small_gaps_forgiven", missing.missing_hours, "wrong figure"),
    Bug("silent_tariff_overlooked", missing.tariff_stops, "wrong figure"),
    Bug("provisional_values_pass", missing.preliminary_values, "missed block"),
    Bug("whole_month_owed", master_data.move_in, "needless block"),
    Bug("resend_undoes_correction", sources.day_sent_again_after_correction, "wrong figure"),
    Bug("peak_of_one_minute", sound.minute_values, "wrong figure"),
    Bug("plant_keeps_shares", formulas.shared_solar_plant, "wrong group sum"),
    Bug("long_intervals_uncut", sound.yearly_water_amount, "disagreement"),
    Bug("contradictions_unlisted", sources.equal_versions_differ, "wrong worklist"),
)
