"""The machine that a proof pretends to be: a clone with no secrets, on another day and in another zone."""

import os
import random
import subprocess
from calendar import monthrange
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

from replayer.portable import clock, hidden_files
from replayer.portable.director import exempted
from replayer.portable.variables import SITE
from replayer.providers import OWNERS, PROVIDERS, holds_credential, is_route, is_secret
from replayer.providers.env_files import variables_in

# They are 25 hours apart, so one of them has another date than any other zone. Neither has summer time.
_ZONES = {"Pacific/Kiritimati": timedelta(hours=14), "Pacific/Pago_Pago": timedelta(hours=-11)}
_ENV_FILES = (":(glob)**/.env", ":(glob)**/.env.*", ":(glob)**/*.env")


class Elsewhere:
    def __init__(self, environ: Mapping[str, str], root: Path, recorded: Iterable[datetime]) -> None:
        """`environ` is from before the project's code ran, which may have drawn a value and kept it there."""
        self._environ = environ
        self.env_files, self.logins = _ignored_env_files(root), _logins()
        # The variables that the recording had, and a clone lacks.
        self.hidden = {name: value for path in self.env_files for name, value in variables_in(path).items()}
        self._secrets = {name: value for name, value in environ.items() if _is_private(name, value)}
        self.hidden = {name: value for name, value in self.hidden.items() if name not in environ} | self._secrets
        # Not the global generator, which the tests may have seeded.
        self._seed = random.SystemRandom().randrange(1, 2**32)
        now = datetime.fromtimestamp(clock.real_time()).astimezone()
        self._zone = max(_ZONES, key=lambda name: now.astimezone(timezone(_ZONES[name])).date() != now.date())
        self._offset = _ZONES[self._zone] if clock.CAN_SET_ZONE else now.utcoffset() or timedelta()
        hours = {moment.replace(minute=0, second=0, microsecond=0) for moment in recorded}
        self._shift = _shift(now.astimezone(timezone(self._offset)), [now, *sorted(hours)[:10]])

    @property
    def machine_clock(self) -> tuple[float, int]:
        return self._shift, int(self._offset.total_seconds())

    def environ(self, *, moves_clock: bool, given_back: Iterable[str] = ()) -> dict[str, str]:
        """No provider's key is ever given back."""
        environ = {
            name: value
            for name, value in self._environ.items()
            if name not in self._secrets and not name.startswith(("COVERAGE_PROCESS_", "COV_CORE_"))
        }
        environ |= {name: self.hidden[name] for name in self.may_give_back(given_back)}
        environ |= {"PYTHONBREAKPOINT": "0", "PYTHONHASHSEED": str(self._seed)}
        environ["PYTHONPATH"] = os.pathsep.join(filter(None, [SITE, environ.get("PYTHONPATH")]))
        if files := [*self.env_files, *self.logins]:
            environ[hidden_files.VARIABLE] = "\n".join(str(path.parent.resolve() / path.name) for path in files)
        if moves_clock:
            environ |= {clock.VARIABLE: f"{self._shift} "} | ({"TZ": self._zone} if clock.CAN_SET_ZONE else {})
        return environ

    def may_give_back(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name in self.hidden and not holds_credential(name, self.hidden[name])]


def _is_private(name: str, value: str) -> bool:
    return is_secret(name) or holds_credential(name, value) or (name in OWNERS and not is_route(name))


def _ignored_env_files(root: Path) -> list[Path]:
    """Outside a repository nothing says that a clone would lack one."""

    def git(folder: Path, *words: str) -> list[Path]:
        found = subprocess.run(["git", *words], cwd=folder, capture_output=True, check=True).stdout
        return [folder / os.fsdecode(name) for name in found.removesuffix(b"\n").split(b"\0") if name]

    with exempted(), suppress(OSError, subprocess.CalledProcessError):
        (top,) = git(root, "rev-parse", "--show-toplevel")
        ignored = git(top, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory", *_ENV_FILES)
        return list(filter(Path.is_file, ignored))
    return []


def _logins() -> list[Path]:
    places = [Path.home() / name for provider in PROVIDERS if provider.login for name in provider.login.files]
    return [path for place in places for path in (place, *place.rglob("*")) if path.is_file()]


def _shift(now: datetime, recorded: Sequence[datetime]) -> float:
    """To a moment more than a year ahead that is unlike the recording's in all that code may ask of a clock."""

    def most_unlike(moments: Iterable[datetime], fields: Callable[[datetime], tuple[object, ...]]) -> datetime:
        theirs = [(fields(moment), fields(moment.astimezone(UTC))) for moment in recorded]

        def likeness(moment: datetime) -> int:
            local, universal = fields(moment), fields(moment.astimezone(UTC))
            pairs = [pair for one, other in theirs for pair in ((local, one), (local, one), (universal, other))]
            return sum(ours == its for pair in pairs for ours, its in zip(*pair, strict=True))

        return min(moments, key=likeness)

    hour = most_unlike((now + timedelta(hours=hours, minutes=20, seconds=17) for hours in range(24)), _of_the_day)
    days = (hour + timedelta(days) for days in range(370, 740))
    # Only after the 12th does a date show which of its numbers is the day.
    return (most_unlike((day for day in days if 14 < day.day < 27), _of_the_year) - now).total_seconds()


def _of_the_day(moment: datetime) -> tuple[object, ...]:
    hour, days_from_utc = moment.hour, moment.date() - moment.astimezone(UTC).date()
    parts = hour // 12, hour // 6, 9 <= hour < 17, 6 <= hour < 18, (hour >= 12) + (hour >= 17)
    # The last outweighs the rest: nothing else shows whether a date is the local one or UTC's.
    return *[hour] * 4, hour % 12, *parts, *[days_from_utc] * 12


def _of_the_year(day: datetime) -> tuple[object, ...]:
    lengths = monthrange(day.year, day.month)[1], (day.replace(day=1) - timedelta(1)).day
    seasons = day.month, (day.month - 1) // 3, day.month // 3 % 4, day.month > 6, 4 <= day.month <= 10
    return *[day.day, day.weekday(), day.weekday() > 4] * 2, day.day > 15, day.isocalendar().week, *seasons, *lengths
