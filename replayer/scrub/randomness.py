"""Telling a short random string from a name, where it has no long run that gives it away."""

import re
from itertools import pairwise

# A row for each letter from a to z, and in it a digit for each letter that may follow. The digit is the surprise at
# that pair in bits, less 2, as counted in the words of the standard library's names.
_SURPRISE = """
    63227536384121837121445547 13341565136054247224276736 17351661392255057241267949 24430456067355156323355658
    25213346586231534112644357 26442257088255157232276949 26440532299232359123256766 05440565195444159342376948
    33233339786220237322738593 17240474253447147524075747 24330434186253346313453748 15430566096265149633357928
    03640676195435119634377959 26211316274454247521446757 43226446484220329122243577 15441464296165127132365839
    45345855688454642325056888 15330546194434149322455848 36241552184345325520265748 15340572096345248123365736
    32342447396221429111687697 04560546197455348445675766 05341562086352149224565589 35241453197335317430445336
    33342456297221307311533654 15350585188456258544485855
""".split()  # noqa: SIM905
# Words stay below this on average, and random letters lie above it.
_USUAL_SURPRISE = 2.7
# Names seldom have a digit beside a letter, a plus, or capitals that run into a word. Nor very short words.
_ODDITY = re.compile(rb"(?<=[A-Za-z])\d|(?<=\d)[A-Za-z]|\+|[A-Z]{2}[a-z]")
_ODDITY_WEIGHT = 3
_THRESHOLD = 6
_ONE_TOKEN = re.compile(rb"[\w+/-]{12,100}={0,2}")

WORDS_IN_A_NAME = re.compile(rb"[A-Z]?[a-z]++|[A-Z]+(?![a-z])")


def is_random(value: bytes) -> bool:
    # The alphabets that have punctuation have both cases too.
    if not _ONE_TOKEN.fullmatch(value) or (not value.isalnum() and (value.islower() or value.isupper())):
        return False
    words = WORDS_IN_A_NAME.findall(value)
    pairs = [pair for word in words for pair in pairwise(letter - ord("a") for letter in word.lower())]
    surprise = sum(int(_SURPRISE[first][second]) - _USUAL_SURPRISE for first, second in pairs)
    oddities = len(_ODDITY.findall(value)) + sum(len(word) <= 2 for word in words)
    return surprise + _ODDITY_WEIGHT * oddities >= _THRESHOLD
