import json
from urllib.parse import quote

import pandas as pd
import pytest
import requests
from playwright.sync_api import expect
from reconciler import reconcile
from starlette.responses import HTMLResponse

from workbench.project.matching.matcher_cache import MatchSettings
from workbench.project.standalone.table_operations import parse_column_uses

ODD_ID = "a/b?c&d=e+f %41"


@pytest.fixture(scope="module")
def manifest(url):
    return requests.get(f"{url}/reconcile").json()


def post_queries(url, *queries):
    batch = {f"q{number}": query for number, query in enumerate(queries)}
    response = requests.post(f"{url}/reconcile", {"queries": json.dumps(batch)}).json()
    assert list(response) == list(batch), response
    return [item["result"] for item in response.values()]


def get_matched_id(result):
    assert [item["score"] for item in result] == sorted(
        (other["score"] for other in result), reverse=True
    )
    assert not any(item["match"] for item in result[1:])
    return result[0]["id"] if result and result[0]["match"] else None


def with_properties(**values):
    return {"properties": [{"pid": pid, "v": value} for pid, value in values.items()]}


def get_service_json(service, **parameters):
    return requests.get(service["service_url"] + service["service_path"], parameters).json()


def expand_url_template(template, id):
    """JavaScript's encodeURI, on the whole address."""
    return quote(template.replace("{{id}}", id), safe=";/?:@&=+$,#!*'()")


@pytest.mark.filterwarnings("ignore:The inplace keyword")  # the client's own use of pandas
def test_an_existing_client_reconciles(url):
    names = pd.Series(["Kestrel Freight", "Norvik AS", "TANNBERG LOGISTIK"])
    countries = {"country": pd.Series(["US", "SE", "DE"])}
    service = f"{url}/reconcile"
    reconciled = reconcile(
        names, "company", property_mapping=countries, reconciliation_endpoint=service
    )
    assert list(reconciled["id"]) == [ODD_ID, "0043", "urn:kb#é 2"]
    assert reconciled["match"].all() and set(reconciled["type_id"]) == {"company"}


CASES = [
    ({"query": "Norvik Shipping", "type": "company", "type_strict": "should"}, "0042"),
    ({"query": "Norvik AS"}, None),
    ({"query": "Norvik AS", "type": "bank"}, "0043"),
    ({"query": "Norvik AS", "type": ["farm", "carrier"]}, "0042"),
    ({"query": "Norvik AS", "type": ["bank", "carrier"]}, None),
    ({"query": "Norvik AS", **with_properties(country="SE")}, "0043"),
    ({"query": "Norvik AS", **with_properties(country={"id": "Q20", "name": "NO"})}, "0042"),
    ({"query": "Norvik AS", **with_properties(country=["DK", "SE"], staff=12.5)}, "0043"),
    ({"query": "Kestrel Freight Inc.", **with_properties(country="SE")}, None),
    ({"query": "Kestrel Freight Inc.", "type": "ship"}, ODD_ID),
    ({"query": "Kestrel Freight Inc.", "type": "ship", "type_strict": "all"}, None),
    ({"query": "Kestrel Freight Inc.", **with_properties(country=list(map(str, range(99))))}, None),
    ({"query": "0043", "limit": 1}, "0043"),
    (with_properties(id=ODD_ID), ODD_ID),
    ({"query": 42}, None),
    ({"query": "x" * 2000}, None),
    ({}, None),
]


def test_batched_and_single_queries_give_equal_results(url):
    queries = [query for query, _ in CASES]
    batch_results = post_queries(url, *queries)
    assert list(map(get_matched_id, batch_results)) == [id for _, id in CASES]
    assert batch_results == [post_queries(url, query)[0] for query in queries]
    by_get = requests.get(f"{url}/reconcile", {"queries": json.dumps({"a": queries[0]})})
    assert by_get.json() == {"a": {"result": batch_results[0]}}


def test_properties_alone_find_candidates_and_limits_hold(url, manifest):
    by_number, limited = post_queries(
        url, with_properties(vat="SE222"), {"query": "Norvik", "limit": 1}
    )
    assert [item["id"] for item in by_number] == ["0043"] and len(limited) == 1
    default_results, all_results = post_queries(
        url, *({"query": "Norvik Shipping", "limit": n} for n in (None, 5))
    )
    assert default_results == [item for item in all_results if item["score"] >= 1] != all_results
    too_many = json.dumps({number: {} for number in range(manifest["batchSize"] + 1)})
    for form, status in ({"queries": too_many}, 413), ({"queries": "{"}, 400), ({}, 400):
        assert requests.post(f"{url}/reconcile", form).status_code == status


def test_properties_follow_the_projects_column_settings(url, project):
    queries = (
        {"query": "Norvik AS", **with_properties(country="US")},
        {"query": "?", **with_properties(vat="NO111")},
    )
    evidence, _ = post_queries(url, *queries)
    assert {"0042", "0043"} <= {item["id"] for item in evidence}
    project.matching.configure(
        MatchSettings(parse_column_uses(veto=["country"], identifier=["vat"]))
    )
    vetoed, identified = post_queries(
        url, queries[0], {"query": "Fjord Line", **with_properties(vat="NO111")}
    )
    project.matching.configure(MatchSettings())
    assert not {"0042", "0043"} & {item["id"] for item in vetoed}
    assert get_matched_id(identified) == "0042"


def test_suggestions(manifest, project):
    def get_suggested_ids(category, prefix, **parameters):
        response = get_service_json(
            manifest["suggest"][category], prefix=prefix, spell="always", **parameters
        )
        return [item["id"] for item in response["result"]]

    assert get_suggested_ids("entity", "NORV") == ["0042", "0043"]
    assert (
        get_suggested_ids("entity", "norv", cursor=1)
        == get_suggested_ids("entity", "0043")
        == ["0043"]
    )
    assert get_suggested_ids("entity", "laka") == ["urn:kb#1"]
    assert get_suggested_ids("entity", "") == get_suggested_ids("entity", "fjordb") == []
    project.aliases.accept("0043", "Fjordbank")
    assert get_suggested_ids("entity", "fjordb") == ["0043"]
    assert get_suggested_ids("type", "c") == ["company", "carrier"]
    assert get_suggested_ids("property", "coun") == ["country"]


def test_extension_fetches_cells_aliases_and_parts(url, manifest):
    proposed = get_service_json(manifest["extend"]["propose_properties"], type="company")[
        "properties"
    ]
    query = {"ids": ["0042", ODD_ID, "lost"], "properties": [*proposed, {"id": "unheard of"}]}
    response = requests.post(f"{url}/reconcile", {"extend": json.dumps(query)}).json()
    assert response["meta"][:-1] == proposed
    norvik, kestrel, lost = map(response["rows"].get, query["ids"])
    assert norvik["country"] == [{"str": "NO"}] and norvik["id"] == [{"str": "0042"}]
    assert norvik["aliases"] == [{"str": "Norvik Shipping"}]
    assert kestrel["part:suffix"] == [{"str": "Inc."}] and kestrel["vat"] == []
    assert lost == {item["id"]: [] for item in query["properties"]}


def test_merged_entry_id_redirects(serve_public_routes, listed_project):
    url = serve_public_routes(listed_project)
    assert "Kestrel Foods" in requests.get(f"{url}/reconcile/view?id=3").text
    listed_project.kb.merge("3", into="2")
    listed_project.kb.retire("1")
    assert list(map(get_matched_id, post_queries(url, {"query": "3"}, {"query": "1"}))) == [
        "2",
        None,
    ]
    assert "<h1>Kestrel Freight" in requests.get(f"{url}/reconcile/view?id=3").text


def test_a_form_encoded_id_finds_its_entry(url):
    for id, name in ((ODD_ID, "Kestrel Freight"), ("urn:kb#é 2", "Tannberg")):
        response = requests.get(f"{url}/reconcile/view", params={"id": id})
        assert "+" in response.url and f"<h1>{name}" in response.text


def test_only_openrefine_can_frame_previews_and_any_id_works(
    project, serve_public_routes, serve_app, page
):
    openrefine, untrusted_origin = (
        serve_app(HTMLResponse("<body>")),
        serve_app(HTMLResponse("<body>")),
    )
    url = serve_public_routes(project, openrefine_origins=(openrefine,))
    fetch_script = "url => fetch(url).then(reply => reply.json(), () => null)"

    def load_in_iframe(address):
        page.evaluate(
            """src => new Promise(onload => document.body.replaceChildren(Object.assign(
                document.createElement("iframe"), {sandbox: "", src, onload}))).then(() => 0)""",
            address,
        )
        return page.frame_locator("iframe").locator("h1:visible")

    page.goto(openrefine)
    manifest = page.evaluate(fetch_script, f"{url}/reconcile")
    assert page.evaluate(fetch_script, f"{url}/openapi.json") is None
    base = project.kb.base()
    for id, name in zip(base.ids, base.names, strict=True):
        expect(load_in_iframe(expand_url_template(manifest["preview"]["url"], id))).to_have_text(
            [name]
        )
        escaped = requests.get(manifest["view"]["url"].replace("{{id}}", quote(id, safe="")))
        assert escaped.ok and "<script" not in escaped.text
    assert requests.get(f"{url}/reconcile/preview?id=lost").status_code == 404
    page.goto(untrusted_origin)
    assert page.evaluate(fetch_script, f"{url}/reconcile") is None
    expect(
        load_in_iframe(f"{url}/reconcile/preview?id=0042").filter(has_text="Norvik")
    ).to_have_count(0)
