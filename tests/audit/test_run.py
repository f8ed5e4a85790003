"""The short forms of `make audit` and `make audit-planted`."""

import pytest

from audit.cases import CASES
from audit.planted import bugs
from audit.planted.catalogue import BUGS
from audit.run import run_seed
from audit.stage import running_stage

SEED = 1
PLANTED = ("history_ignored", "whole_month_owed", "long_intervals_uncut")


@pytest.fixture(scope="module")
def running_server(postgres, tmp_path_factory):
    with running_stage(postgres, tmp_path_factory.mktemp("audit")) as running_server:
        yield running_server


def test_every_figure_of_a_small_utility_is_true_or_blocked(server):
    verdict = run_seed(server, SEED, CASES, is_small=True)
    assert verdict.violations == []
    assert verdict.counts["values archived"] > verdict.counts["values"] / 2


@pytest.mark.parametrize("bug", [bug for bug in BUGS if bug.name in PLANTED], ids=lambda b: b.name)
def test_a_planted_bug_is_caught(running_server, bug):
    assert bug.is_caught(running_server, SEED)


@pytest.mark.parametrize("name", [bug.name for bug in BUGS])
def test_a_planted_bug_still_finds_the_code_that_it_replaces(name):
    """Entering raises `AttributeError` if that code has been renamed."""
    with getattr(bugs, name)():
        pass
