"""Log probabilities give an answer again, token by token and byte by byte, and so they give its secrets."""

from collections.abc import Callable

from replayer.scrub.text.texts import Field, Text, concatenated
from replayer.scrub.text.traffic import joined

_BLANKS = {"token": b"", "tokens": b"", "bytes": b"", "token_id": b"0"}


def blank_where(holds_secret: Callable[[bytes], bool], replies: list[Text]) -> list[Text]:
    """Empty all the tokens of each reply whose tokens spell a secret. Returns the texts that changed."""
    by_reply: dict[str, list[tuple[Text, Field]]] = {}
    for text in replies:
        # Keys lie in the gaps.
        for field in text.fields if b"logprobs" in concatenated(text.pieces[::2]) else ():
            if field.label.is_content and len(field.label.path) > 1 and _lies_in(b"logprobs", field):
                by_reply.setdefault(text.source.place, []).append((text, field))
    changed = []
    for entries in by_reply.values():
        chosen = [field for _, field in entries if field.name in ("token", "tokens") and not _lies_in(b"top", field)]
        for text, field in entries if holds_secret(joined(chosen)) else ():
            changed.append(text)
            if field.name in _BLANKS:
                field.value = _BLANKS[field.name]
            elif field.label.path[-3:-1] == (b"top_logprobs", 0) and field.name != "logprob":
                # Plain completions have each token as a key, which lies just before the value.
                text.pieces[field.index - 1] = text.pieces[field.index - 1].replace(b'"%b"' % field.label.key, b'""')
    return changed


def _lies_in(start: bytes, field: Field) -> bool:
    return any(isinstance(step, bytes) and step.startswith(start) for step in field.label.path)
