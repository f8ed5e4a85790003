import json
from dataclasses import dataclass

import pytest

from edmd_client import Client
from edmd_flight.cli.main import main


@dataclass(frozen=True)
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def edmd(server, capsys, monkeypatch, tmp_path):
    """Runs a client command in `tmp_path`, against the test's server unless told another."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FORCE_COLOR", raising=False)

    def run(*arguments, on=server):
        monkeypatch.setenv("EDMD_TOKEN", on.token)
        try:
            status = main([*map(str, arguments), "--url", on.url])
        except SystemExit as usage_error:
            status = usage_error.code
        return Result(status, *capsys.readouterr())

    return run


@pytest.fixture
def client(server):
    with Client(server.url, server.token) as client:
        yield client
