"""What may stand in a placeholder's place. There is one class for each kind of placeholder."""

from replayer.match.holes.base import Hole, Shaped
from replayer.match.holes.credentials import Account, AnyonesAccount, IssuedSecret, Secret
from replayer.match.holes.folders import Folder, TemporaryFolder
from replayer.match.holes.varying import AnyClientId, Now, Offset, Variable, Varied
from replayer.match.holes.wrapped import Wrapped
from replayer.match.holes.zone_label import ZoneLabel
from replayer.scrub import placeholders
from replayer.settings import Settings

__all__ = ["Account", "Hole", "Wrapped", "hole_for"]

# The first of these groups that a placeholder has decides its kind.
_KINDS: dict[str, type[Hole]] = {
    "secret_number": IssuedSecret,
    "secret": Secret,
    "wrapped": Wrapped,
    "account_shape": Account,
    "account": AnyonesAccount,
    "client_shape": Shaped,
    "varied": Varied,
    "now": Now,
    "offset": Offset,
    "zone_label": ZoneLabel,
    "client": AnyClientId,
    "variable": Variable,
    "folder": Folder,
    "temporary": TemporaryFolder,
}


def hole_for(placeholder: str, settings: Settings) -> Hole:
    found = placeholders.PLACEHOLDER.fullmatch(placeholder)
    assert found
    return next(kind for group, kind in _KINDS.items() if found[group])(found, settings)
