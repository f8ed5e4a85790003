"""A case is a function that acts on a scene.

If it has a `yield`, the month is checked there, and what follows is the operator's remedy. After
the remedies nothing may be blocked.
"""

from collections.abc import Callable
from dataclasses import dataclass

from audit.loads import Kind


@dataclass(frozen=True)
class Case:
    act: Callable
    kinds: tuple[Kind, ...]
    """The kinds of customer that it can happen to."""
    sets_itself_up: bool

    @property
    def name(self):
        return self.act.__name__


def case(*kinds):
    """The function gets a scene and one of the kinds, and makes its own locations."""
    return lambda act: Case(act, kinds, sets_itself_up=True)


def on_profile(*kinds):
    """The function gets a scene and a location whose load profile has a sound history."""
    return lambda act: Case(act, kinds, sets_itself_up=False)
