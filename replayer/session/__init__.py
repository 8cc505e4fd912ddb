"""One cassette in use, from opening it to its verdict or its saving. Every interface shares this."""
