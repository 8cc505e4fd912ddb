import re
import tomllib
import uuid
from datetime import datetime, timedelta

import pytest

from replayer import UsageError
from replayer.settings import Settings
from tests.proof.runs import Played, post, proved, recorded, say


def pasted(failure):
    """The settings that a failure suggests."""
    return tomllib.loads("\n".join(re.findall(r"(?m)(?:^|: )([\w.]+ = .*)$", failure)))


def tools(*names, required=("city", "day")):
    return post({"tools": [{"name": name, "required": list(required)} for name in names]})


@pytest.mark.parametrize("learns", [False, True])
def test_the_line_for_another_order_mends_that_and_nothing_else(learns):
    cassette, sent = recorded([tools("a", "b", "c")]), [tools("c", "a", "b", required=("day", "city"))]
    options = pasted(Played(cassette, sent, learns=learns, unordered=["$.stop"]).failure)
    assert options == {"unordered": ["$.stop", "$.tools", "$.tools[*].required"]}
    assert Played(cassette, sent, **options).failure == ""
    for changed in (tools("c", "a"), tools("c", "a", "a"), tools("c", "a", "d"), tools("c", "a", "b", "b")):
        assert "$.tools[" in Played(cassette, [changed], **options).failure


def test_values_are_learned_inside_an_unordered_array():
    def run(*names):
        return [post({"tags": [{"name": name, "id": str(uuid.uuid4())} for name in names]})]

    assert pasted(Played(recorded(run("a", "b")), run("b", "a"), learns=True).failure) == {"unordered": ["$.tags"]}
    cassette = proved(run("a", "b", "c"), run("b", "c", "a"), unordered=["$.tags"])
    assert Played(cassette, run("c", "b", "a"), unordered=["$.tags"]).failure == ""


def test_unordered_takes_only_places_of_arrays():
    with pytest.raises(UsageError, match="expected JSON paths"):
        Settings().override({"unordered": ["tools"]}, "test")


@pytest.mark.parametrize("learns", [False, True])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        (tools("a", "b"), tools("b", "c")),
        (post({"messages": ["a", "b"]}), post({"messages": ["b", "a"]})),
        (post({"input": ["a", "b"]}), post({"input": ["b", "a"]})),
        (say("Due on 2024-01-01"), say("Due on May 5")),
        (say(f"Open {uuid.UUID(int=1 << 100)}"), say(f"Close {uuid.UUID(int=1 << 90)}")),
        (say("apples"), say("pears")),
        (post({"model": "a"}), post({"model": "b"})),
    ],
)
def test_no_line_is_offered_that_would_hide_the_change(first, second, learns):
    failure = Played(recorded([first]), [second], learns=learns).failure
    assert "differs from" in failure
    assert pasted(failure) == {}


def test_several_parts_of_one_string_get_a_rule_each():
    def run(seconds):
        return [say(f"At {datetime.now() - timedelta(seconds=seconds):%F %T.%f}, start {uuid.uuid4()}.")]

    options = pasted(Played(recorded(run(0)), run(1)).failure)
    assert options["variables"].keys() == {"at", "start"}
    assert Played(recorded(run(2), **options), run(3), **options).failure == ""


def test_no_pattern_is_offered_that_would_take_another_value():
    first, second = ([say(f"Use code {value}, and not the code abcdef")] for value in ("xkvaob", "pqeizu"))
    options = pasted(Played(recorded(first), second, learns=True).failure)
    assert Played(recorded(first, **options), [say("Use code mmwtyc, and not the code fedcba")], **options).failure


@pytest.mark.parametrize(
    "values",
    [
        ["xkvaob", "pqeizu", "mmwtyc"],
        ["a3f9", "07bc", "e1d2"],
        ["K7QP", "ZZ2M", "9XAB"],
    ],
)
def test_a_token_that_the_proof_cannot_be_sure_of_gets_a_rule(values):
    first, second, third = ([say(f"Open ticket {value} now")] for value in values)
    options = pasted(Played(recorded(first), second, learns=True).failure)
    cassette = recorded(first, **options)
    assert Played(cassette, third, **options).failure == ""
    assert Played(cassette, [say(f"Shut ticket {values[2]} now")], **options).failure


def test_words_from_a_set_are_named_as_the_cause():
    assert "sort them" in Played(recorded([say("Tools: add, mail")]), [say("Tools: mail, add")], learns=True).failure
