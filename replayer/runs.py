"""What `replayer.use` needs to know of the pytest run around it, and the modes that both share."""

MODES = ("replay", "offline", "record", "rerecord", "accept", "drift", "off")
LIVE_MODES = ("record", "rerecord", "drift", "off")


class Run:
    def __init__(self, mode: str) -> None:
        self.mode = mode
        # How often a test has failed or been skipped. pytest raises nothing into a fixture, so `use` can't see it.
        self.setbacks = 0


# Innermost last. The first stands for running outside pytest.
under_way = [Run("replay")]
