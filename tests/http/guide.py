"""Finds the example requests in the operator guide, which lies beside the project."""

import json
import re
import shlex
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise

_CURL = re.compile(r"^curl ", re.MULTILINE)
_PLAIN = re.compile(
    r"^(GET|POST|PUT) /api/v1(/\S+)\n(?:Content-Type: \S+\n)?\n?(?P<body>(?=\{))?", re.MULTILINE
)
_ROOT = "http://edmd:8380/api/v1"


@dataclass(frozen=True)
class Example:
    method: str
    target: str
    """Below /api/v1, with the query and the guide's placeholders."""
    body: str | None = None
    headers: dict[str, str] = field(default_factory=dict)

    @property
    def name(self):
        path = self.target.partition("?")[0]
        return f"{self.method} {re.sub(r'[0-9]{11}|[{]malo_id[}]', '*', path)}"


def examples_in(text):
    commands = (_words(text[found.start() :]) for found in _CURL.finditer(text))
    yield from filter(None, map(_of_curl, commands))
    for found in _PLAIN.finditer(text):
        rest = text[found.end() :]
        body = None if found["body"] is None else rest[: json.JSONDecoder().raw_decode(rest)[1]]
        yield Example(found[1], found[2], body)


def _words(text):
    """The command ends with the first line that leaves no quote open and does not go on."""
    for end in re.finditer(r"(?<!\\)\n", text):
        with suppress(ValueError):
            return shlex.split(text[: end.start()].replace("\\\n", " "))
    raise AssertionError(f"no end to {text[:80]}")


def _of_curl(words):
    options = list(pairwise(words))
    headers = dict(value.split(": ") for option, value in options if option == "-H")
    del headers["Authorization"]
    for url in words:
        if url.startswith(_ROOT):
            stated = dict(options)
            return Example(stated.get("-X", "GET"), url[len(_ROOT) :], stated.get("-d"), headers)
    return None
