"""The OpenAPI document says what a client generated from it needs to know."""

import json
from collections import defaultdict

import pytest
from ninja.openapi.schema import OpenAPISchema

from gridconsole.api import api
from gridconsole.jobs.models import Attempt, Job


@pytest.fixture(scope="module")
def document():
    return api.get_openapi_schema(path_prefix="/")


def shape(document, reference):
    return document["components"]["schemas"][reference["$ref"].rpartition("/")[2]]


def test_no_schema_takes_the_place_of_another(monkeypatch):
    """If one does, rename its class, or name it in `gridconsole.ui.openapi`."""
    shapes, add = defaultdict(set), OpenAPISchema.add_schema_definitions

    def record(self, definitions):
        for name, definition in definitions.items():
            shapes[name].add(json.dumps(definition, sort_keys=True))
        add(self, definitions)

    monkeypatch.setattr(OpenAPISchema, "add_schema_definitions", record)
    api.get_openapi_schema(path_prefix="/")
    assert "JobRequest" in shapes
    assert [name for name, found in shapes.items() if len(found) > 1] == []


@pytest.mark.parametrize(("name", "model"), [("JobOut", Job), ("AttemptOut", Attempt)])
def test_each_has_its_own_states(document, name, model):
    state = document["components"]["schemas"][name]["properties"]["state"]
    assert shape(document, state)["enum"] == model.State.values


def test_every_route_describes_the_refusal_that_is_sent(document, alice):
    sent = alice.rest("POST", "/jobs", {"command": []}).json()
    for operations in document["paths"].values():
        for operation in operations.values():
            described = shape(document, operation["responses"]["4XX"]["content"]["application/json"]["schema"])
            assert set(described["required"]) == set(sent)


def test_every_route_describes_the_body_that_it_answers_with(document):
    answers = {
        (method, path): operation["responses"].get(200)
        for path, operations in document["paths"].items()
        for method, operation in operations.items()
    }
    assert "text/csv" in answers["get", "/reports/csv"]["content"]
    assert [route for route, answer in answers.items() if answer and not answer.get("content")] == []
