"""Keeps text from being run as a formula by a spreadsheet program, in a way that can be undone."""

import pyarrow as pa
import pyarrow.compute as pc

# Where a cell could begin: a program that expects another separator pays no heed to the quotes.
_CELL_START = r"(^|[,;\t\r\n])"
# Apostrophes count as part of it, so that a text which has its own gets them back.
_FORMULA = r"""(['\s"]*[=+\-@])"""


def escaped(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(texts, _CELL_START + _FORMULA, r"\1'\2")


def unescaped(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(texts, f"{_CELL_START}'{_FORMULA}", r"\1\2")
