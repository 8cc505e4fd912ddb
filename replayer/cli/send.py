"""`replayer send`: recorded requests at the user's own gateway."""

from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from replayer.cassette import Headers, Interaction, Request, headers_from
from replayer.cassette.grpc import is_grpc, kind_of, transport_of
from replayer.cassette.printable import printable
from replayer.cassette.validation import read_headers
from replayer.diff.causes import counted
from replayer.errors import CassetteError, UsageError
from replayer.placeholders import PLACEHOLDER, SECRET
from replayer.protocols.auth import is_token_exchange
from replayer.protocols.detect import is_llm_call
from replayer.scrub.scrubber import Scrubber
from replayer.scrub.text.envelope import authority_of
from replayer.send.filling import RequestFiller
from replayer.send.gateway import ExchangeError, Gateway
from replayer.send.play import play
from replayer.send.verdict import problems
from replayer.settings import load_settings
from replayer.store.files import load

_LONGEST_LINE = 400
_SHORTEST_SECRET = 8


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("cassette", type=Path, metavar="CASSETTE", help="a recording in any format that Replayer reads")
    parser.add_argument("--to", required=True, metavar="URL", help="the gateway; recorded paths are appended to it")
    parser.add_argument(
        "--header", action="append", default=[], metavar="'NAME: VALUE'", help="add a header, such as a credential"
    )
    parser.add_argument(
        "--set", action="append", default=[], metavar="PLACEHOLDER=VALUE", help="fill in an account or a variable"
    )
    parser.add_argument("--timeout", type=float, default=120, metavar="SECONDS", help="longest silence (default: 120)")


def run(args: Namespace) -> int:
    headers, values = _read_headers(args.header), _read_values(args.set)
    if not 0 < args.timeout < 1e6:
        raise UsageError("--timeout must be a positive number of seconds")
    scrubber = Scrubber(load_settings(Path.cwd()))
    # Another tool's file may still hold a real key, which is not ours to send.
    cassette = scrubber.scrub(load(args.cassette))
    traffic = [item for item in cassette.interactions if not is_token_exchange(item.request)]
    # A gateway stands in for the hosts of models. An agent's other calls, such as its tools', are not meant for it.
    hosts = {authority_of(item.request.url) for item in traffic if is_llm_call(item.request)}
    others = Counter(host for item in traffic if hosts and (host := authority_of(item.request.url)) not in hosts)
    items = [item for item in traffic if authority_of(item.request.url) not in others]
    if not items:
        raise UsageError(f"{args.cassette} holds no request to send")
    if any(is_grpc(item.request.headers) for item in items):
        raise UsageError(f"{args.cassette} holds gRPC calls, which only a client that has their types can send")
    if any(transport_of(item) == "stdio" for item in items):
        raise UsageError(f"{args.cassette} holds the lines of a child process, which no gateway takes")
    if any(transport_of(item) == "duplex" for item in items):
        raise UsageError(f"{args.cassette} holds HTTP/2 calls that stream both ways, which can't be sent")
    filler, report = RequestFiller(cassette, headers, values), _reporter(scrubber, headers)
    with closing(Gateway(args.to, args.timeout)) as gateway:
        passed = [_send(number, item, gateway, filler, report) for number, item in enumerate(items, 1)]
    for host, count in others.items():
        report(f"skipped {counted(count, 'request')} to {host or 'a base URL'}, which got no call to a model")
    failed, total = passed.count(False), counted(len(items), "interaction")
    report(f"{failed} of {total} failed." if failed else f"{total} passed.")
    return 1 if failed else 0


def _send(
    number: int, item: Interaction, gateway: Gateway, filler: RequestFiller, report: Callable[[str], None]
) -> bool:
    known = len(filler.unfilled)
    try:
        live = play(item, gateway, filler)
        status, found = live.response.status if live.response else "-", problems(item, live)
    except ExchangeError as error:
        status, found = "-", [str(error)]
    method = kind_of(item)
    report(f"{number}  {method} {item.request.path}  {status}  {'failed' if found else 'ok'}")
    for line in [*found, *map(_note, list(filler.unfilled)[known:])]:
        report(f"     {line}")
    return not found


def _note(unfilled: str) -> str:
    if not PLACEHOLDER.fullmatch(unfilled):
        return f"note: {unfilled} was sent as recorded, because no reply had a value in its place"
    return f"note: {unfilled} was sent as it is" + (
        "" if unfilled.startswith(SECRET) else f". Use --set {unfilled}=VALUE"
    )


def _reporter(scrubber: Scrubber, headers: Headers) -> Callable[[str], None]:
    scrubber.observe(Request("GET", "/", headers))
    # Any given header may be a credential, whatever its name, and a gateway's error may quote it.
    given = [word for value in headers.values() for word in value.split() if len(word) >= _SHORTEST_SECRET]

    def report(line: str) -> None:
        for word in given:
            line = line.replace(word, SECRET)
        line = printable(scrubber.scrub_text(line)).replace("\n", " ")
        print(line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}…", flush=True)

    return report


def _read_headers(options: list[str]) -> Headers:
    # Neither message quotes the option, which may be a credential.
    if not all(":" in option and option.isascii() and option.isprintable() for option in options):
        raise UsageError("--header takes 'NAME: VALUE', in printable ASCII")
    pairs = (option.partition(":") for option in options)
    try:
        return read_headers(dict(headers_from((name.strip(), value.strip()) for name, _, value in pairs)))
    except CassetteError:
        raise UsageError("--header takes 'NAME: VALUE', with a name that HTTP allows") from None


def _read_values(options: list[str]) -> dict[str, str]:
    values = {name: value for name, _, value in (option.partition("=") for option in options)}
    if not all(PLACEHOLDER.fullmatch(name) and value and SECRET not in name for name, value in values.items()):
        raise UsageError("--set takes an account or a variable, such as replayer-account-project-name-1x=my-project")
    return values
