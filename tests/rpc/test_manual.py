"""The examples in the manual run as they are printed, and print what it says."""

import json
import re


def test_the_examples_run_in_order(server, tmp_path, monkeypatch, pytestconfig, capsys):
    docs = pytestconfig.rootpath / "docs"
    manual = "".join((docs / page).read_text("utf-8") for page in ("commands.md", "grpc.md"))
    examples = "\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL))
    (tmp_path / "edmd-data").mkdir()
    connection = {"flight": server.url, "grpc": server.grpc, "token": server.token}
    (tmp_path / "edmd-data" / "connection.json").write_text(json.dumps(connection))
    monkeypatch.chdir(tmp_path)

    exec(examples, {})

    assert capsys.readouterr().out.splitlines() == re.findall(r"# (.*)", examples)
