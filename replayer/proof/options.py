"""What is never learned: where a request goes, its model, and a provider's own options."""

from replayer.cassette import Interaction
from replayer.proof.variations import Variation
from replayer.protocols.fields import Role
from replayer.scrub.text.envelope import exchanges_of
from replayer.scrub.text.roles import ALL_ENVELOPE, label_of


def is_learnable(piece: Variation, item: Interaction, frame: int | None) -> bool:
    """`frame` is the position of the client's frame that has it, if the request doesn't."""
    part, *steps = piece.path
    if part not in ("path", "query", "header", "body"):
        return False
    body = item.frames[frame].data if item.frames and frame is not None else item.request.body
    fields = exchanges_of([item])[0].fields_of(body, sent=True)
    if fields is None:
        return True
    path = tuple(step.encode(errors="replace") if isinstance(step, str) else 0 for step in steps)
    label = label_of(path, fields if part == "body" else ALL_ENVELOPE)
    if label.is_content:
        return True
    # In a string such as "user-7", a number is the application's.
    is_an_option = piece.is_a_number and (part != "body" or not piece.is_in_a_string)
    return not is_an_option and label.role is not Role.MODEL
