"""The JSON Schema of a cassette. `python -m tests.cassette.schema` rewrites the copy in docs/."""

import json

import msgspec

from replayer.cassette import stored
from tests.support import ROOT

PATH = ROOT / "docs" / "cassette.schema.json"


def generate():
    schema = msgspec.json.schema(stored.Cassette)
    for definition in schema["$defs"].values():
        # This default stands for "absent", which is no JSON value.
        definition["properties"].get("json", {}).pop("default", None)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema


if __name__ == "__main__":
    PATH.write_text(json.dumps(generate(), indent=2) + "\n")
