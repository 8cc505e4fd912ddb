"""A gRPC method's message types as text, for a process that has not imported them."""

from __future__ import annotations

import zlib
from base64 import b64encode
from collections.abc import Iterable
from functools import lru_cache
from typing import Any


@lru_cache(maxsize=256)
def described(request_type: Any, reply_type: Any, packed: frozenset[str] = frozenset()) -> dict[str, str]:
    """The fields of a cassette's `types`. `packed` names the types of the messages that came inside an Any."""
    sides = {side: found.DESCRIPTOR for side, found in (("request", request_type), ("reply", reply_type)) if found}
    roots = list(sides.values())
    inside = [roots[-1].file.pool.FindMessageTypeByName(name) for name in sorted(packed)]
    files = _file_set(_reachable([*roots, *inside])).SerializeToString(deterministic=True)
    names = {side: descriptor.full_name for side, descriptor in sides.items()}
    return {**names, "descriptors": b64encode(zlib.compress(files)).decode()}


def _reachable(roots: Iterable[Any]) -> dict[str, Any]:
    """The messages and enums that these use, by name. An SDK's files hold far more."""
    found: dict[str, Any] = {}
    waiting = list(roots)
    while waiting:
        descriptor = waiting.pop()
        if descriptor.full_name not in found:
            found[descriptor.full_name] = descriptor
            waiting += _used_by(descriptor)
    return found


def _used_by(descriptor: Any) -> list[Any]:
    """A nested type is described as part of the one around it, so each needs the other."""
    fields = [*getattr(descriptor, "fields", ()), *getattr(descriptor, "extensions", ())]
    used = (found for field in fields for found in (field.message_type, field.enum_type, field.containing_type))
    return list(filter(None, [descriptor.containing_type, *getattr(descriptor, "nested_types", ()), *used]))


def _file_set(types: dict[str, Any]) -> Any:
    """Each file comes after those that it imports."""
    from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

    files = {descriptor.file.name: descriptor.file for descriptor in types.values()}
    imports: dict[str, set[str]] = {name: set() for name in files}
    for descriptor in types.values():
        imports[descriptor.file.name] |= {used.file.name for used in _used_by(descriptor)} - {descriptor.file.name}
    added: dict[str, Any] = {}

    def add(name: str) -> None:
        needed = sorted(imports[name])
        for other in needed:
            if other not in added:
                add(other)
        file = FileDescriptorProto.FromString(files[name].serialized_pb)
        for part in ("dependency", "public_dependency", "weak_dependency", "service", "extension", "source_code_info"):
            file.ClearField(part)
        file.dependency.extend(needed)
        for listed in (file.message_type, file.enum_type):
            for item in list(listed):
                if f"{file.package}.{item.name}".lstrip(".") not in types:
                    listed.remove(item)
        added[name] = file

    for name in sorted(files):
        if name not in added:
            add(name)
    return FileDescriptorSet(file=added.values())
