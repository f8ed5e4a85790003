"""The examples in the manual run as they are printed."""

import json
import re


def test_the_examples_run_in_order(server, tmp_path, monkeypatch, pytestconfig, capsys):
    manual = (pytestconfig.rootpath / "docs" / "flight.md").read_text(encoding="utf-8")
    (tmp_path / "edmd-data").mkdir()
    connection = {"flight": server.url, "token": server.token}
    (tmp_path / "edmd-data" / "connection.json").write_text(json.dumps(connection))
    monkeypatch.chdir(tmp_path)

    exec("\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), {})

    assert capsys.readouterr().out.startswith("INVALID_INPUT: column quality, row 1 is 'GOOD'")
