"""Collects what is understood while a file is read, and what only its user can settle."""

from dataclasses import dataclass, field

from edmd_flight.formats.spreadsheet.options import SpreadsheetOptions


@dataclass
class Account:
    """Its dictionaries are ordered sets."""

    options: SpreadsheetOptions
    time_columns: dict[str, None] = field(default_factory=dict)
    ignored_columns: dict[str, None] = field(default_factory=dict)
    stamps: dict[str, None] = field(default_factory=dict)
    zones: dict[str, None] = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)
    questions: dict[str, str] = field(default_factory=dict)
    """By the option that answers each."""
    found_columns: set[str] = field(default_factory=set)
    """The columns that options name, and that some table has."""

    def note(self, text: str) -> None:
        self.notes[text] = None

    def ask(self, option: str, cause: str) -> None:
        """Reading goes on with a stand-in, so that one refusal can name every missing option."""
        self.questions.setdefault(option, cause)

    def refusal(self) -> str:
        return ". ".join(f"{cause}: give {option}" for option, cause in self.questions.items())
