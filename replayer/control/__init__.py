"""The control API, through which a test suite in any language opens playbacks and gets their verdicts."""
