"""Strategies that make inputs close enough to valid ones to reach deep into a parser."""

import os
from copy import deepcopy

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", "150")),
    suppress_health_check=list(HealthCheck),
)

ODD_VALUES = [
    None,
    True,
    0,
    -1,
    1.5,
    1e300,
    10**30,
    "",
    "x",
    "\0",
    "\r\n",
    "\ud83d",
    "[",
    "//[",
    [],
    [[]],
    ["x"],
    {},
    {"": {}},
]


def soup(*tokens):
    return st.lists(st.sampled_from(tokens), max_size=24).map(b"".join)


def _slots(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from _slots(value[key])


@st.composite
def mutated(draw, document):
    """`document` with one value replaced or removed."""
    document = deepcopy(document)
    parent, key = draw(st.sampled_from(list(_slots(document))))
    if (value := draw(st.sampled_from([..., *ODD_VALUES]))) is ...:
        del parent[key]
    else:
        parent[key] = value
    return document


@st.composite
def spliced(draw, data):
    """`data` with a few bytes replaced."""
    start = draw(st.integers(0, len(data)))
    patch = draw(soup(*(bytes([byte]) for byte in b'{}[]",:\\\n -&*!?|0\xff'), b"!!binary ", b"<<: "))[:9]
    return data[:start] + patch + data[start + draw(st.integers(0, 8)) :]
