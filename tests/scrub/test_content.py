"""Whatever its fields are called, content with no secret comes back as it was, and every change to it is caught."""

import json
import uuid

from hypothesis import given, settings
from hypothesis import strategies as st

from replayer.cassette import Cassette
from replayer.cassette.reader import decode_cassette
from replayer.cassette.writer import encode_cassette
from tests.match.replaying import Replay
from tests.match.test_matching import single_changes
from tests.scrub.making import HEX, SHOP, exchange, noise, scrubber, streamed
from tests.scrub.test_properties import seeded

CREDENTIAL_NAMES = ["api_key", "password", "token", "secret", "access_token", "authorization", "auth", "credentials"]
OTHER_NAMES = [
    *("id", "key", "account_id", "from_account_id", "tenant_id", "project_id", "organization", "region", "session_id"),
    *("call_id", "request_id", "trace_id", "created_at", "expires_at", "timestamp", "signature", "cursor", "etag"),
    *("next_page_token", "arn", "name", "p", "obfuscation", "code"),
]
# What stands under a credential's name and is none.
WORDS = [
    *("", "none", "checking", "user:42", "hunter2", "Bearer of bad news", "${DB_PASSWORD}", "{{ secrets.API_KEY }}"),
    *("<your-api-key>", "generateOAuth2AccessToken", "os.environ['API_KEY']", "/run/secrets/db_password_2024"),
    *("us-east-1", "2026-03-05T14:30:00Z", "123456789012", "arn:aws:iam::123456789012:role/Admin", 'é\n"\\'),
]
CODE = [
    "{name} = {word}",
    '{name}: "{word}"',
    "export {NAME}={word}",
    "docker run -e POSTGRES_PASSWORD=mysecretpassword postgres",
    "postgres://app:{word}@db:5432/app",
    "curl -H 'Authorization: Bearer $TOKEN' 'https://example.com/x?{name}={word}&email=ann@example.com'",
    "{name} = getUserAccessToken2FromCache(request)",
    "self.{name} = settings.DEFAULT_OAUTH2_CLIENT_SECRET",
    "See projects/demo/locations/us-east1 at acme.openai.azure.com, as AKIAIOSFODNN7EXAMPLE",
]

ids = st.integers(0, 99).flatmap(
    lambda seed: st.sampled_from(
        [
            str(uuid.UUID(noise(32, seed, HEX))),
            noise(32, seed, HEX),
            "call_" + noise(24, seed),
            "org-" + noise(24, seed),
        ]
    )
)
plain = st.sampled_from(WORDS) | st.text(max_size=8) | st.none() | st.booleans() | st.integers(0, 2 * 10**12)


def objects(inner):
    credentials = st.dictionaries(st.sampled_from(CREDENTIAL_NAMES), plain, max_size=2)
    others = st.dictionaries(st.sampled_from(OTHER_NAMES), inner, max_size=3)
    return st.builds(dict.__or__, credentials, others)


data = objects(st.recursive(plain | ids, lambda inner: st.lists(inner, max_size=2) | objects(inner), max_leaves=4))
spellings = st.sampled_from([{}, {"indent": 2}, {"separators": (",", ":"), "ensure_ascii": False}])
lines = st.builds(
    lambda form, name, word: form.format(name=name, NAME=name.upper(), word=word),
    st.sampled_from(CODE),
    st.sampled_from(CREDENTIAL_NAMES + OTHER_NAMES),
    st.sampled_from(WORDS),
)
prose = st.lists(lines | st.text(max_size=12) | ids, min_size=1, max_size=4).map("\n".join)


def check(make, sent):
    """`make` gives the exchange for a request's JSON."""
    item = make(sent)
    cassette = decode_cassette(encode_cassette(scrubber().scrub(Cassette([item]))))
    assert cassette.interactions[0].request == item.request
    assert Replay(cassette).send(item).body == item.response.body
    for changed in single_changes(sent):
        assert Replay(cassette).problem(make(changed))


@settings(seeded, max_examples=60)
@given(data, data, spellings, st.sampled_from([200, 404]))
def test_the_json_of_any_other_api(sent, reply, spelling, status):
    def make(sent):
        return exchange(json.dumps(sent, **spelling), json.dumps(reply, **spelling), url=SHOP, status=status)

    check(make, sent)


@settings(seeded, max_examples=60)
@given(prose, data, st.sampled_from([1, 7, 1000]))
def test_prompts_answers_and_tool_data_at_a_provider(text, tool_data, size):
    def make(sent):
        deltas = [{"content": text[start : start + size]} for start in range(0, len(text), size)]
        deltas.append({"tool_calls": [{"function": {"arguments": json.dumps(tool_data)}}], "input": tool_data})
        return streamed(
            {"model": "m", "metadata": sent, "content": text}, [{"choices": [{"delta": d}]} for d in deltas]
        )

    check(make, tool_data)
