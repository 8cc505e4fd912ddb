import pytest

from replayer.cassette import multipart
from tests.scrub.making import SHOP, exchange, scrub, scrub_one


@pytest.mark.parametrize(
    ("name", "real", "constant"),
    [
        ("created", 1760000000, 1735689600),
        ("created", 1760000000.25, 1735689600.0),
        ("timestamp", 1760000000123, 1735689600000),
        ("created_at", "2026-02-03T04:05:06.789Z", "2025-01-01T00:00:00.000Z"),
        ("updateTime", "2026-02-03T04:05:06-07:00", "2024-12-31T17:00:00-07:00"),
        ("expires_at", 1760000000, 4102444800),
        ("expirationTime", "2026-02-03T04:05:06Z", "2100-01-01T00:00:00Z"),
        ("expires_in", 3599, 3599),
        ("created", 0, 0),
        ("completed_at", None, None),
        ("obfuscation", "Q5XNdx", ""),
        ("expires_at", 1600000000, 1735689600),
        ("starts_at", 4000000000, 4102444800),
        ("seed", 1760000000, 1760000000),
    ],
)
def test_constants_keep_their_type(name, real, constant):
    value = scrub_one(
        exchange(reply={name: real}, reply_headers={"date": "Mon, 01 Sep 2025 00:00:00 GMT"})
    ).response.json[name]
    assert (value, type(value)) == (constant, type(constant))


def test_bedrocks_padding():
    item = scrub_one(exchange(reply=[{"p": "abcdefghijk"}, {"p": "a paragraph"}], url="/model/m/converse"))
    assert item.response.json == [{"p": ""}, {"p": "a paragraph"}]


def test_times_keep_their_order_whatever_their_form():
    reply = [
        {"created_at": 1760000000},
        {"created_at": "2025-10-09T10:53:19+02:00"},
        {"created_at": 1760000000500},
        {"updated_at": "2025-10-09T08:53:20Z"},
    ]
    assert scrub_one(exchange(reply=reply)).response.json == [
        {"created_at": 1735689601},
        {"created_at": "2025-01-01T02:00:00+02:00"},
        {"created_at": 1735689602000},
        {"updated_at": "2025-01-01T00:00:01Z"},
    ]


def test_a_later_recording_continues_the_times_of_an_earlier_one():
    old = scrub(exchange(reply=[{"created": 1760000000}, {"created": 1760000009}])).interactions
    new = scrub(*old, exchange(reply={"created": 1770000000})).interactions
    assert (new[0], new[1].response.json) == (old[0], {"created": 1735689602})


def test_a_time_sent_back_in_its_field_is_the_constant():
    field = {"retrieved_at": "2026-02-03T04:05:06Z"}
    first, second = scrub(exchange(reply=field), exchange(field)).interactions
    assert first.response.json == second.request.json != field


@pytest.mark.parametrize("quote", ["2026-02-03T04:05:06Z", "on 2026-02-03", "at 1770091506"])
def test_a_time_that_a_prompt_quotes_stays_and_so_does_its_order(quote):
    items = [
        exchange(reply=[{"created_at": "2026-02-03T04:05:06Z"}, {"created_at": "2026-03-03T04:05:06Z"}]),
        exchange({"content": f"Opened {quote}"}),
    ]
    assert scrub(*items).interactions == items


def test_request_headers():
    kept = {"user-agent": "x/1", "anthropic-beta": "a", "x-stainless-os": "Linux", "x-amz-meta-date": "1"}
    volatile = {"x-amz-date": "1", "traceparent": "2", "idempotency-key": "3", "amz-sdk-invocation-id": "4"}
    item = exchange(headers=kept | volatile)
    assert scrub_one(item).request.headers == kept
    assert scrub_one(item, match_headers=["Idempotency-Key"]).request.headers == kept | {"idempotency-key": "3"}


def test_reply_headers():
    needed = {"retry-after": "2", "retry-after-ms": "20", "location": "/next", "x-amzn-bedrock-input-token-count": "5"}
    limits = {"x-ratelimit-limit-tokens": "90", "x-ratelimit-remaining-tokens": "17", "x-ratelimit-reset-tokens": "6ms"}
    headers = needed | limits | {"date": "today", "cf-ray": "9b", "openai-processing-ms": "12"}
    steady = {"x-ratelimit-limit-tokens": "90", "x-ratelimit-remaining-tokens": "90"}
    assert scrub_one(exchange(reply_headers=headers)).response.headers == needed | steady
    assert scrub_one(exchange(reply_headers=headers, status=429)).response.headers == needed | limits


def test_the_headers_of_any_other_reply_stay():
    headers = {"date": "today", "cf-ray": "9b", "x-ratelimit-remaining": "17", "etag": '"0123456789abcdef"'}
    assert scrub_one(exchange(reply_headers=headers, url=SHOP)).response.headers == headers


def test_multipart_boundaries():
    def upload(boundary):
        body = multipart.join([multipart.Part({"Content-Disposition": 'form-data; name="a"'}, b"form")], boundary)
        return exchange(body, headers={"content-type": f"multipart/form-data; boundary={boundary}"})

    assert scrub_one(upload("form")) == scrub_one(upload("9f8e7d")) == upload("replayer-boundary")
