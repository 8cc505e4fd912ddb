"""Recorded text is data: it must not move the cursor, change colours, reorder a line or hide a part of itself."""

import re
import unicodedata

# Controls, spaces that pass for a plain one, and characters that are drawn as nothing.
_HIDDEN = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\xa0\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180e\u2000-\u200f\u2028-\u202f\u205f-\u206f"
    "\u3164\ud800-\udfff\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffb\U0001bca0-\U0001bca3\U0001d173-\U0001d17a]"
    "|(?<=\U0001f3f4)(?P<flag>\U000e0067\U000e0062[\U000e0061-\U000e007a]{3}\U000e007f)|[\U000e0000-\U000e0fff]"
)
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f]")
_JOINERS = "\u200c\u200d"
_EMOJI_STYLES = "\ufe0e\ufe0f"
_KEYCAP = "\u20e3"


def printable(text: str) -> str:
    """`text` with what can't be seen written as escapes. Tabs and line feeds stay."""
    if text.isascii():
        return _CONTROLS.sub(_shown, text)
    if not unicodedata.is_normalized("NFC", text):
        text = re.sub(r"(?s).?[^\x00-\x7f]+", _with_loose_accents, text)
    return _HIDDEN.sub(_shown, text)


def _shown(found: re.Match[str]) -> str:
    text, (start, end) = found.string, found.span()
    is_needed = found.lastgroup or (start and _shapes(found[0], text[start - 1], text[end : end + 1] or " "))
    return found[0] if is_needed else _escaped(found[0])


def _shapes(character: str, before: str, after: str) -> bool:
    """Whether it changes how its neighbours are drawn, as in an emoji or a Persian word."""
    if character in _EMOJI_STYLES:
        return after == _KEYCAP or _is_picture(before) or before in "\u203c\u2049\u2139\u3030\u303d"
    if character not in _JOINERS:
        return False
    # From Arabic to Sinhala.
    if "\u0620" <= before <= "\u0dff":
        return "\u0620" <= after <= "\u0dff" or unicodedata.combining(before) > 0
    return character == "\u200d" and (_is_picture(before) or before in _EMOJI_STYLES) and _is_picture(after)


def _is_picture(character: str) -> bool:
    # The newest emoji are not in Python's tables.
    is_symbol = not character.isascii() and unicodedata.category(character) in ("So", "Sm")
    return is_symbol or "\U0001f000" <= character <= "\U0001faff"


def _with_loose_accents(found: re.Match[str]) -> str:
    """A letter and its accent look the same as the one character that stands for both."""
    shown, letter = [], ""
    for character in found[0]:
        composed = unicodedata.normalize("NFC", letter + character)
        is_loose = bool(letter) and len(composed) == 1
        shown.append(_escaped(character) if is_loose else character)
        letter = composed if is_loose else character
    return "".join(shown)


def _escaped(text: str) -> str:
    return text.encode("unicode_escape").decode()
