"""Reading JSON that may have any shape: a value of the wrong type reads as an empty one, so no fold ever raises."""

import re
from typing import Any

from replayer.cassette import jsontext

Json = dict[str, Any]


def obj(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def objects(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def string(value: Any) -> str:
    return value if isinstance(value, str) else ""


def number(value: Any) -> int:
    return value if isinstance(value, int) else 0


def spelled_in(holder: Json, key: str) -> str:
    """Google takes each `camelCase` key in snake_case too."""
    return key if key in holder or key.islower() else re.sub(r"[A-Z]", r"_\g<0>", key).lower()


def either_case(holder: Json, key: str) -> Any:
    return holder.get(spelled_in(holder, key))


def joined(items: Any, key: str) -> str:
    return "".join(string(item.get(key)) for item in objects(items))


def append(target: Json, key: str, more: Any) -> None:
    target[key] = string(target.get(key)) + string(more)


def arguments(value: Any) -> Json | str:
    """Tool arguments as an object, unless they are text that holds none."""
    if not isinstance(value, str):
        return obj(value)
    parsed = jsontext.parse(value.encode(errors="replace")) if value else {}
    return parsed if isinstance(parsed, dict) else value
