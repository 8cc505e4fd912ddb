"""The values of `--cassettes`."""

MODES = ("replay", "offline", "record", "rerecord", "accept", "drift", "off")
LIVE_MODES = ("record", "rerecord", "drift", "off")

# The mode of each pytest run under way, innermost last. `replayer.use` follows it.
in_force: list[str] = ["replay"]
