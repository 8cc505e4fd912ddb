"""The capture proxy: a mitmproxy process that relays traffic and reports it to the process that started it.

It holds no policy and writes nothing to disk. `pipe.py` lists the messages.
"""
