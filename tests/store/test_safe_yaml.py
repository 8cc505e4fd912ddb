import json
import subprocess
import sys

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from replayer.cassette.limits import MAX_NESTING
from replayer.errors import CassetteError, LimitError
from replayer.importers.safe_yaml import load_yaml
from tests.cassette.fuzzing import seeded

SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.binary(max_size=4)
TEXTS = st.text("0178.e+-_:xo~<nulé \n", max_size=6)


@seeded
@given(st.recursive(SCALARS | TEXTS, lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner), max_leaves=8))
def test_whatever_pyyaml_dumps_reads_back(value):
    assert repr(load_yaml(yaml.dump(value, sort_keys=False).encode())) == repr(value)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("", None),
        (
            "[2020-01-01, 2020-01-01T00:00:00Z, no, 1:30, 007]",
            ["2020-01-01", "2020-01-01T00:00:00Z", "no", "1:30", "007"],
        ),
        ("{200: a, true: b}", {"200": "a", "true": "b"}),
        ("[!!python/unicode a, !!python/tuple [1], !!str 1, !!float 1]", ["a", [1], "1", 1.0]),
        ("? !!python/object/new:multidict._multidict.istr [Accept]\n: a", {"Accept": "a"}),
        ("!!python/object/apply:collections.OrderedDict [[[a, 1]]]", {"a": 1}),
        ("- &a {x: 1, y: 1}\n- {y: 2, <<: *a}", [{"x": 1, "y": 1}, {"x": 1, "y": 2}]),
    ],
)
def test_values(text, value):
    assert load_yaml(text.encode()) == value


def test_nothing_is_executed(tmp_path):
    with pytest.raises(CassetteError, match=r"line 2: the YAML tag !!python/object/apply:os.mkdir is not plain data"):
        load_yaml(f"a: 1\nb: !!python/object/apply:os.mkdir [{json.dumps(str(tmp_path / 'made'))}]".encode())
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"a: 1\nb: 'private", "line 2: .*truncated"),
        (b"a: &a [*a]", "line 1: an alias refers to nothing"),
        (b"a: 1\n---\nb: 2", "line 2: a second YAML document"),
        (b"a: !!int private" + b"\n? [1]\n: 2", "malformed"),
        (b"a: " + b"9" * 5000, "malformed"),
        (b"a: private \xff", "not UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors_give_the_line_but_not_its_text(data, message):
    with pytest.raises(CassetteError, match=message) as caught:
        load_yaml(data)
    assert "private" not in str(caught.value)


def test_the_nesting_limit_counts_through_aliases():
    deep = "[" * (MAX_NESTING - 1) + "]" * (MAX_NESTING - 1)
    assert len(load_yaml(f"[&a {deep}, *a]".encode())) == 2
    with pytest.raises(LimitError, match="nested"):
        load_yaml(f"[&a {deep}, [*a]]".encode())


UNDER_A_CAP = """
import gzip, resource
from replayer.errors import LimitError
from replayer.store.files import parse

resource.setrlimit(resource.RLIMIT_AS, (800 << 20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
laughs = "a0: &a0 [x]\\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\\n" for n in range(30))
for data in [
    laughs.encode(),
    b"a: " + b"[" * 5_000_000,
    b"- " * 5_000_000,
    b'{"log":' * 1_000_000,
    b"a = " + b"[" * 1_000_000,
    gzip.compress(bytes(1 << 20)) * 10_000,
]:
    try:
        parse(data, "a")
    except LimitError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_bombs_are_refused_under_a_cap_on_memory_and_time():
    lines = subprocess.check_output([sys.executable, "-c", UNDER_A_CAP], text=True).splitlines()
    causes = ["aliases", "YAML is nested", "YAML is nested", "JSON is nested", "TOML is nested", "decompressed"]
    assert all(cause in line for cause, line in zip(causes, lines, strict=True))
