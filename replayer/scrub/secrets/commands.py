"""The secrets that a program gets in its arguments and its environment."""

import re
from collections.abc import Mapping, Sequence
from itertools import count
from typing import NamedTuple

from replayer.providers import holds_credential, is_secret

_HIDDEN = "(secret)"
_NAMED = re.compile(r"(?P<lead>-{0,2}(?P<name>[A-Za-z][\w-]*)=)(?P<value>.*)", re.DOTALL)
_URL_PASSWORD = re.compile(r"(?P<lead>://[^/:@\s]*:)(?P<value>[^/\s]+)(?=@)")
_OPTION = re.compile(r"--?(?P<name>[A-Za-z][\w-]+)")


class ChildSecrets(NamedTuple):
    # By the name of the variable or option.
    values: dict[str, str]
    # Those that the code picked out for it, as it did not the ones that it merely inherited.
    chosen: set[str]

    def sources(self, environ: Mapping[str, str]) -> set[str]:
        """The variables that the code read for them, and will read in replay."""
        return {name for name, value in environ.items() if value in self.chosen and _is_secret(name, value)}

    def beside(self, environ: Mapping[str, str]) -> dict[str, str]:
        """What to add to `environ`, so that a scrubber knows them all."""
        known = {value for name, value in environ.items() if _is_secret(name, value)}
        return {
            next(free for number in count() if (free := f"{name}_{number}" if number else name) not in environ): value
            for name, value in self.values.items()
            if value not in known
        }


def without_secrets(
    arguments: Sequence[str], environ: Mapping[str, str], inherited: Mapping[str, str]
) -> tuple[list[str], ChildSecrets]:
    """An option holds a secret if a variable of its name would, as `--api-key` does."""
    values = {name: value for name, value in environ.items() if value and _is_secret(name, value)}
    chosen = {value for name, value in values.items() if inherited.get(name) != value}
    for name, text in (*environ.items(), *((f"ARGUMENT_{position}", word) for position, word in enumerate(arguments))):
        values |= {f"{name}_PASSWORD": found["value"] for found in _URL_PASSWORD.finditer(text)}
    shown = [_URL_PASSWORD.sub(rf"\g<lead>{_HIDDEN}", word) for word in arguments]
    for position, word in enumerate(arguments):
        if named := _NAMED.fullmatch(word):
            name, lead, value = named["name"], named["lead"], named["value"]
        elif position and not word.startswith("--") and (option := _OPTION.fullmatch(arguments[position - 1])):
            name, lead, value = option["name"], "", word
        else:
            continue
        if is_secret(name := re.sub(r"-|(?<=[a-z])(?=[A-Z])", "_", name).upper()):
            shown[position] = lead + _HIDDEN
            values[f"ARGUMENT_{position}_{name}"] = value
            chosen.add(value)
    return shown, ChildSecrets(values, chosen - {""})


def _is_secret(name: str, value: str) -> bool:
    return is_secret(name) or holds_credential(name, value)
