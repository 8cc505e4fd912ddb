"""One cassette in use, from opening it to its verdict or its saving. The plugin and `replayer.use` share this."""
