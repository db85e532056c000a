"""OpenAI's own SDK against the gateway."""

import openai
import pytest

from tests.compatible.library import HR, OFF_TOPIC, QUESTION, UNRESTRICTED, logged, on_behalf_of

SECRET = "zq-canary-7731"


@pytest.fixture(scope="module")
def sdk(library):
    with openai.OpenAI(base_url=f"{library.url}/v1", api_key=library.app_key, max_retries=0) as sdk:
        yield sdk


def search(sdk, query=QUESTION, **options):
    return sdk.vector_stores.search("docs", query=query, **options).data


def ids(results):
    return {result.file_id for result in results}


def test_a_search_is_served_as_its_trace_records(sdk, library):
    raw = sdk.vector_stores.with_raw_response.search("docs", query=QUESTION, max_num_results=2)
    best, second = raw.parse().data
    assert (best.file_id, best.filename) == ("leave", "Annual leave")
    assert [part.text for part in best.content] == ["Staff get 28 days of annual leave."]
    assert best.attributes["gateway_version"] == "2"
    header, trace = logged(library, raw.request_id)
    assert trace["interface"] == "openai"
    assert [id_ for id_, _ in header["results"]] == [
        result.attributes["gateway_chunk_id"] for result in (best, second)
    ]
    assert best.score == trace["similarities"][0]


def test_the_reply_has_exactly_the_contracts_shape(library):
    reply = library.client(library.app_key).post(
        "/v1/vector_stores/docs/search",
        json={"query": ["rail fares", "train tickets"], "filters": None, "max_num_results": None},
    )
    page = reply.json()
    assert page | {"data": None} == {
        "object": "vector_store.search_results.page",
        "search_query": ["rail fares", "train tickets"],
        "data": None,
        "has_more": False,
        "next_page": None,
    }
    assert page["data"][0]["file_id"] == page["data"][0]["filename"] == "travel"
    assert len(page["data"][0]["attributes"]) == 16
    for result in page["data"]:
        assert set(result) == {"file_id", "filename", "score", "attributes", "content"}
        assert 0 <= result["score"] <= 1
        assert result["attributes"]["gateway_trace_id"] == reply.headers["x-request-id"]
        assert not {"long", "tags"} & set(result["attributes"])


def test_the_threshold_applies_to_similarity(sdk, library):
    assert ids(search(sdk, ranking_options={"score_threshold": 0.5})) == {"leave"}
    assert ids(search(sdk, OFF_TOPIC, ranking_options={"score_threshold": 0})) == UNRESTRICTED
    raw = sdk.vector_stores.with_raw_response.search(
        "docs", query=OFF_TOPIC, ranking_options={"score_threshold": 0.3, "ranker": "auto"}
    )
    header, trace = logged(library, raw.request_id)
    assert (raw.parse().data, header.get("results"), trace["min_similarity"]) == ([], None, 0.3)


def test_filters_dates_and_the_rewrite_switch_are_honoured(sdk, library):
    finance = {"type": "eq", "key": "owner", "value": "finance"}
    first = {"type": "lte", "key": "rank", "value": 1}
    assert ids(search(sdk, filters=finance)) == {"travel"}
    assert ids(search(sdk, filters={"type": "or", "filters": [finance, first]})) == {
        "travel",
        "leave",
    }
    [old] = search(sdk, extra_body={"as_of": "2021-01-01"})
    assert "25 days" in old.content[0].text
    for rewrite, route in ((False, "first_pass"), (True, "expanded")):
        trace_id = search(sdk, "holiday", rewrite_query=rewrite)[0].attributes["gateway_trace_id"]
        assert logged(library, trace_id)[0]["route"] == route


def test_restricted_documents_need_an_end_user_in_their_group(sdk, library):
    assert ids(search(sdk)) == UNRESTRICTED
    assert ids(search(sdk, extra_headers=on_behalf_of("u", "CN=HR", "OU=Groups"))) == UNRESTRICTED
    results = search(sdk, extra_headers=on_behalf_of("Zoë", HR))
    assert ids(results) == {"pay", *UNRESTRICTED}
    assert logged(library, results[0].attributes["gateway_trace_id"])[1]["reader"]["user"] == "Zoë"

    refusals = "select count(*) from entries where kind = 'refusal'"
    [(before,)] = library.sql(refusals)
    with pytest.raises(openai.PermissionDeniedError, match="assert-users"):
        search(sdk.with_options(api_key=library.new_key("app")), extra_headers=on_behalf_of("u"))
    assert library.sql(refusals) == [(before + 1,)]


def test_a_repeated_user_header_is_refused(library):
    headers = [*on_behalf_of("a").items(), *on_behalf_of("b", HR).items()]
    reply = library.http.post("/v1/vector_stores/docs/search", json={"query": "a"}, headers=headers)
    assert reply.status_code == 400


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"query": " "}, "blank"),
        ({"query": []}, "blank"),
        ({"query": [SECRET * 100] * 2}, "length <= 2000"),
        ({"query": f"{SECRET}\x00"}, "NUL"),
        ({"max_num_results": 51}, "max_num_results"),
        ({"filters": {"type": SECRET, "key": "a", "value": 1}}, "filters.type: unknown choice"),
        ({"filters": {SECRET: ["file-1"]}}, "unknown field"),
        ({"filters": {"type": "ne", "key": "gateway_version", "value": SECRET}}, "be filtered"),
        ({"ranking_options": {"score_threshold": 2}}, "score_threshold"),
        ({"extra_body": {SECRET: 1}}, "unknown field"),
        ({"extra_headers": {"X-On-Behalf-Of": SECRET}}, "as JSON"),
        ({"extra_headers": {"X-On-Behalf-Of": ""}}, "as JSON"),
    ],
)
def test_bad_input_gets_openais_error_and_no_echo(sdk, options, cause):
    with pytest.raises(openai.BadRequestError) as caught:
        search(sdk, **options)
    assert cause in caught.value.body["message"]
    assert (caught.value.type, caught.value.code) == ("invalid_request_error", "invalid_input")
    assert SECRET not in caught.value.response.text


def test_a_wrong_key_or_store_gets_openais_error(sdk):
    with pytest.raises(openai.AuthenticationError) as caught:
        search(sdk.with_options(api_key="sk-wrong"))
    assert caught.value.type == "authentication_error"
    with pytest.raises(openai.NotFoundError) as caught:
        sdk.vector_stores.search("missing", query=QUESTION)
    assert set(caught.value.body) == {"message", "type", "param", "code"}
