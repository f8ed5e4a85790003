"""The client's own package, which is installed without the server."""

import re
import tomllib
from pathlib import Path

import pytest

CLIENT = Path(__file__).parents[2] / "clients" / "python"
SETTINGS = tomllib.loads((CLIENT / "pyproject.toml").read_text())


def version_after(words, text):
    return tuple(map(int, re.search(rf"{words}(\d+)\.(\d+)", text).groups()))


def test_the_wheel_holds_every_package():
    packages = {marker.parent.name for marker in CLIENT.glob("*/__init__.py")}

    assert set(SETTINGS["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]) == packages


@pytest.mark.parametrize(
    ("library", "stub", "words"),
    [
        ("grpcio", "readings_pb2_grpc.py", "GRPC_GENERATED_VERSION = '"),
        ("protobuf", "readings_pb2.py", "Protobuf Python Version: "),
    ],
)
def test_a_floor_is_no_lower_than_the_stubs_demand(library, stub, words):
    floor = version_after(f"{library}>=", " ".join(SETTINGS["project"]["dependencies"]))

    assert floor >= version_after(words, (CLIENT / "edmd" / "v1" / stub).read_text())
