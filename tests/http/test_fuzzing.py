"""Schemathesis sends what OpenAPI describes, and what it forbids. No answer may be a 5xx.

`FUZZ_ROUTES=999 FUZZ_EXAMPLES=50 FUZZ_SEED=7 pytest tests/http/test_fuzzing.py` searches longer.
"""

import os
import random
import re
from collections.abc import Mapping

import hypothesis
import pytest
import requests
import schemathesis
from hypothesis import strategies as st
from pydantic_core import to_jsonable_python
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from tests.http.rows import stock
from tests.support.wire import MALO

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 5))
ROUTES = int(os.environ.get("FUZZ_ROUTES", 25))
SEED = int(os.environ.get("FUZZ_SEED", 1))
CHECKS = [
    not_a_server_error,
    status_code_conformance,
    content_type_conformance,
    response_schema_conformance,
]


@pytest.fixture(scope="module")
def stocked(shared_process):
    server = shared_process.fresh_tenant()
    return server, stock(server)


def chosen(schema):
    """Reading comes first, and erasing last, so that there is something to work on."""
    operations = [result.ok() for result in schema.get_all_operations()]
    picked = random.Random(SEED).sample(operations, min(ROUTES, len(operations)))
    ranks = {"get": 0, "delete": 2}
    return sorted(picked, key=lambda one: ("rase" in one.path, ranks.get(one.method, 1)))


def blended(case, row, data):
    """Random fields alone seldom get past validation, so a few go into a request that works."""
    place = "query" if case.method == "GET" else "body"
    generated = getattr(case, place)
    if row is None or not isinstance(generated, Mapping) or data.draw(st.integers(0, 3)) == 3:
        return case
    kept = data.draw(st.sets(st.sampled_from(sorted(generated)), max_size=3)) if generated else ()
    working = to_jsonable_python(row.fields)
    setattr(case, place, working | {name: generated[name] for name in kept})
    path = {"malo_id": MALO} | row.path
    case.path_parameters = {name: path[name] for name in case.path_parameters or ()}
    return case


def test_the_description_is_valid_and_every_reference_leads_somewhere(stocked):
    with requests.Session() as session:
        session.trust_env = False
        reply = session.get(f"{stocked[0].http}/openapi.json")
    known = {f"#/components/schemas/{name}" for name in reply.json()["components"]["schemas"]}

    schemathesis.openapi.from_dict(reply.json()).validate()
    assert set() < set(re.findall(r'"\$ref":"([^"]*)"', reply.text)) <= known


def test_no_request_makes_the_server_fail(stocked, subtests):
    server, rows = stocked
    with requests.Session() as session:
        session.trust_env = False
        session.headers["Authorization"] = f"Bearer {server.token}"
        schema = schemathesis.openapi.from_dict(session.get(f"{server.http}/openapi.json").json())
        schema.config.generation.update(with_security_parameters=False)
        for operation in chosen(schema):
            with subtests.test(operation.label):
                fuzz(operation, rows.get(operation.label), server.http, session)


def fuzz(operation, row, url, session):
    @hypothesis.seed(SEED)
    @hypothesis.settings(max_examples=EXAMPLES, phases=[hypothesis.Phase.generate])
    @hypothesis.given(st.one_of(map(operation.as_strategy, GenerationMode)), st.data())
    def send(case, data):
        case = blended(case, row, data)
        case.call_and_validate(url, session, checks=CHECKS, allow_redirects=False, timeout=60)

    send()
