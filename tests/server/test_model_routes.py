"""A server on an exported model answers as its project's does."""

import json

import pytest
import requests

from workbench import load_model


@pytest.fixture(scope="module")
def model_url(serve_public_routes, project, tmp_path_factory):
    project.export_model(path := tmp_path_factory.mktemp("model") / "model.zip")
    return serve_public_routes(load_model(path))


def test_routes_give_the_results_of_the_project(url, model_url, project):
    names, ids = [f"{name}." for name in project.kb.base().names], project.kb.base().ids
    properties = [{"id": id} for id in ("aliases", "name:canonical", "part:suffix")]
    calls = [
        *((f"api/{name}", {"json": {"names": names}}) for name in ("parse", "variants", "match")),
        ("api/link", {"json": {"documents": [{"text": " It paid ".join(names)}]}}),
        ("reconcile", {"data": {"queries": json.dumps({"q": {"query": names[0]}})}}),
        ("reconcile", {"data": {"extend": json.dumps({"ids": ids, "properties": properties})}}),
    ]
    for path, options in calls:
        expected, actual = (requests.post(f"{base}/{path}", **options) for base in (url, model_url))
        assert (actual.status_code, actual.json()) == (200, expected.json())


def test_feedback_and_unconfigured_columns_are_refused(model_url, project):
    feedback = {"matches": [{"text": "Petty cash", "id": None}]}
    columns = {"names": ["Norvik"], "columns": {project.kb.other_headers[0]: ["NO"]}}
    for name, body, message in ("feedback", feedback, "read-only"), ("match", columns, "compare"):
        response = requests.post(f"{model_url}/api/{name}", json=body)
        assert response.status_code == 422 and message in response.json()["error"]
