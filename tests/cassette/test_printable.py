import pytest

from replayer.cassette.printable import printable


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("a\x1b[2J\r\n\tb", "a\\x1b[2J\\r\n\tb"),
        ("x\xa0y\u202fz", r"x\xa0y\u202fz"),
        ("pa\u200by\ufeff\xad", r"pa\u200by\ufeff\xad"),
        ("a\u200db\u200c\ufe0f", r"a\u200db\u200c\ufe0f"),
        ("\u200f\u202e\u2066", r"\u200f\u202e\u2066"),
        ("Hi\U000e0041", r"Hi\U000e0041"),
        ("\U0001f3f4\U000e0068\U000e0069\U000e007f", "\U0001f3f4" + r"\U000e0068\U000e0069\U000e007f"),
        ("\U0001f600\ufe0f\ufe0f\U000e0100", "\U0001f600\ufe0f" + r"\ufe0f\U000e0100"),
        ("cafe\u0301 Vie\u0323\u0302t", r"cafe\u0301 Vie\u0323\u0302t"),
    ],
)
def test_what_can_t_be_seen_is_escaped(text, shown):
    assert printable(text) == shown


@pytest.mark.parametrize(
    "text",
    [
        "café Việt 今天\u3000天气 한국어 हिन्दी น้ำ שלום",
        "\u0645\u06cc\u200c\u062e\u0648\u0627\u0647\u0645 \u0628\u0651\u064e",
        "👨\u200d👩\u200d👧 ❤\ufe0f\u200d🔥 👩🏽\u200d💻 1\ufe0f\u20e3 🇫🇷",
        "\U0001f3f4\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",
    ],
)
def test_ordinary_text_and_emoji_stay(text):
    assert printable(text) == text
