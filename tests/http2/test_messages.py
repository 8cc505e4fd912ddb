"""Messages as JSON, and back."""

import json

import pytest
from google.protobuf import descriptor_pb2, struct_pb2, wrappers_pb2
from google.rpc import error_details_pb2, status_pb2
from hypothesis import given
from hypothesis import strategies as st
from xai_sdk.proto import chat_pb2

from replayer.cassette import Interaction, Request
from replayer.cassette.model import Types
from replayer.errors import CassetteError
from replayer.grpc import methods
from replayer.grpc.messages import from_json, to_json
from tests.http2.service import Note

NOTES = st.recursive(
    st.builds(Note, text=st.text(), max_words=st.integers(-(2**31), 2**31 - 1), blob=st.binary()),
    lambda notes: st.builds(Note, parts=st.lists(notes, max_size=3)),
    max_leaves=5,
)


@given(st.binary() | NOTES.map(Note.SerializeToString))
def test_with_no_type_any_bytes_come_back(data):
    assert from_json(to_json(data), None) == data


@given(NOTES)
def test_with_its_type_a_message_comes_back(note):
    assert from_json(to_json(note.SerializeToString(), Note), Note) == note.SerializeToString()


def test_fields_that_the_type_lacks_are_kept():
    newer = Note.FromString(Note(text="a").SerializeToString() + b"\x48\x07")
    data = Note(parts=[Note(), newer]).SerializeToString()
    assert json.loads(to_json(data, Note)) == {"parts": [{}, {"text": "a", "@unknown": {"9": 7}}]}
    assert from_json(to_json(data, Note), Note) == data


def test_with_no_type_text_stays_whole():
    note = Note(text="hi", parts=[Note(text="a" * 40), Note(max_words=3)])
    assert json.loads(to_json(note.SerializeToString())) == {"1": "hi", "4": [{"1": "a" * 40}, {"2": 3}]}


def test_text_that_parses_as_a_message_by_chance_is_not_cut():
    quoted = '"A' + "k" * 64 + '"'
    assert json.loads(to_json(Note(text=quoted).SerializeToString())) == {"1": quoted}


@pytest.mark.parametrize(
    "message", [wrappers_pb2.StringValue(value="a"), struct_pb2.Struct(fields={"1": {"number_value": 2}})]
)
def test_protobufs_own_types_come_back(message):
    data = message.SerializeToString()
    assert from_json(to_json(data, type(message)), type(message)) == data


@pytest.mark.parametrize("text", [b"[]", b'{"1": null}', b'{"1": -1}', b'{"max_words": "many"}'])
def test_a_badly_edited_message_is_refused(text):
    with pytest.raises(CassetteError, match="can't be encoded"):
        from_json(text, Note)


def rebuilt(types):
    return methods.recorded_method([Interaction(Request("POST", "/a/b"), None, types=types)]).reply_type


def with_any():
    status = status_pb2.Status(code=8)
    status.details.add().Pack(error_details_pb2.RetryInfo(retry_delay={"seconds": 3}))
    return status


@pytest.mark.parametrize(
    "message",
    [
        chat_pb2.GetChatCompletionResponse(created={"seconds": 5}, outputs=[{"finish_reason": "REASON_STOP"}]),
        descriptor_pb2.DescriptorProto.ExtensionRange(start=1),
        struct_pb2.Struct(fields={"@type": {"string_value": "schema.org/Person"}}),
        with_any(),
    ],
    ids=["several files", "a nested type", "data that looks like an Any", "an Any"],
)
def test_stored_types_give_what_the_clients_own_give(message):
    data = message.SerializeToString()
    text = to_json(data, type(message))
    stored = rebuilt(methods.types_of(methods.Method(reply_type=type(message)), [text]))
    assert stored is not type(message)
    assert (to_json(data, stored), from_json(text, stored)) == (text, data)


@pytest.mark.parametrize("descriptors", ["", "not base64", "AAAA"])
def test_damaged_types_are_refused(descriptors):
    with pytest.raises(CassetteError, match="damaged"):
        rebuilt(Types(reply="talk.Note", descriptors=descriptors))
