"""The table of hooks: each function that is patched, when, and why. patching.py puts them in place.

`marked` is in force while the caller works for a marked test, a block or a recorded fixture, or is left over from one.
At any other time the function itself is called, with its arguments as they came. The exceptions are the rows with
`unmarked` or `always`. Each says why it can't wait for a marked test. Those hooks do no I/O of their own, and read an
argument only once they know its class, so that a test double passes untouched.
"""

from __future__ import annotations

import sys
from typing import NamedTuple


class Hook(NamedTuple):
    why: str
    # Each of these modules has each of these attributes. Both are separated by spaces.
    modules: str
    attributes: str
    # Each names a function of this package that takes the original and `given`, and returns what stands in for it.
    marked: str = ""
    unmarked: str = ""
    always: str = ""
    given: tuple[object, ...] = ()
    # False where this system or this Python has no such function.
    applies: bool = True


_IS_WINDOWS = sys.platform == "win32"
_HTTPX = ("httpx", "httpx2")
_HUB = "huggingface_hub.file_download"
_GRPC_CHANNELS = "grpc._channel grpc.aio._channel"

_NAMES = [
    Hook(
        "A captured host needs no DNS query. An address that a client has cached must still tell its host's name.",
        # `socket.getaddrinfo` calls this one, whoever has imported or replaced it.
        "_socket gevent.socket",
        "getaddrinfo",
        marked="portable.dns.getaddrinfo",
        unmarked="portable.dns.noting",
    ),
    Hook(
        "The same, for the older lookups.",
        "_socket socket",
        "gethostbyname",
        marked="portable.dns.gethostbyname",
        unmarked="portable.dns.noting",
    ),
    Hook(
        "The same.",
        "_socket socket",
        "gethostbyname_ex gethostbyaddr",
        marked="portable.dns.with_aliases",
        unmarked="portable.dns.noting",
    ),
    Hook(
        "The same, for uvloop's own resolver.",
        "uvloop",
        "Loop.getaddrinfo",
        marked="portable.dns.uvloop_getaddrinfo",
        unmarked="portable.dns.noting_async",
    ),
    Hook("A stand-in address has its host's name.", "_socket socket", "getnameinfo", marked="portable.dns.getnameinfo"),
    Hook(
        "A stand-in address passes for a public one, also where code refuses the reserved ranges.",
        "ipaddress",
        "IPv4Network.__contains__",
        marked="portable.dns.in_no_range",
    ),
    Hook(
        "aiodns sends no query either.",
        "pycares",
        "Channel.getaddrinfo Channel.gethostbyname",
        marked="portable.dns.native_resolver",
    ),
]

_CONNECTIONS = [
    Hook(
        "A captured connection goes to the gate. Any other is noted, so that a marked test can close it in its pool.",
        "socket gevent.socket",
        "socket.connect",
        always="portable.connections.connect",
    ),
    Hook("The same.", "socket gevent.socket", "socket.connect_ex", always="portable.connections.connect_ex"),
    Hook(
        "The same. uvloop connects past `socket`.",
        "uvloop",
        "Loop.create_connection",
        always="portable.connections.uvloop_connect",
    ),
    Hook(
        "The same. So does Windows' event loop.",
        "asyncio.windows_events",
        "IocpProactor.connect",
        always="portable.connections.proactor_connect",
        applies=_IS_WINDOWS,
    ),
    Hook(
        "Windows makes a pair by connecting to itself, for every event loop. An unmarked test's child is steered too.",
        "socket",
        "socketpair",
        always="portable.connections.left_alone",
        applies=_IS_WINDOWS,
    ),
    Hook(
        "A path tells whether a loopback port serves a model. A marked test's connection is not reused after it.",
        "http.client",
        "HTTPConnection.putrequest",
        marked="portable.announcing.putrequest",
        unmarked="portable.announcing.putrequest_afresh",
    ),
    Hook(
        "Python's clients are redirected anyway, so they get the real proxies, without those that the gate can't read.",
        "urllib.request",
        "getproxies_environment",
        marked="portable.processes.real_proxies",
    ),
    Hook(
        "The same function by another name, also where it was imported before the guard went up.",
        "urllib.request requests.utils httpx._utils httpx2._utils aiohttp.helpers botocore.utils",
        "getproxies",
        marked="portable.processes.real_proxies",
        applies=sys.platform not in ("win32", "darwin"),
    ),
]

_TRUST = [
    Hook(
        "The public roots are postponed, which spares 19 ms for each new client.",
        "ssl",
        "SSLContext.load_verify_locations",
        marked="portable.trust.load_verify_locations",
    ),
    Hook(
        "The same. OpenSSL reads the native environment, where an unmarked test's context must not find our roots.",
        "ssl",
        "SSLContext.set_default_verify_paths",
        marked="portable.trust.set_default_verify_paths",
        unmarked="portable.trust.usual_verify_paths",
    ),
    Hook(
        "A context that a marked test made gets its postponed roots, whoever asks.",
        "ssl",
        "SSLContext.get_ca_certs SSLContext.cert_store_stats",
        always="portable.trust.with_roots",
    ),
    *(
        Hook(
            "A client trusts our authority. A context that a marked test made gets its postponed roots.",
            modules,
            attribute,
            marked=f"portable.trust.{name}",
            unmarked="portable.trust.with_roots",
        )
        for modules, attribute, name in (
            ("ssl", "SSLContext.wrap_bio", "wrap_bio"),
            ("ssl gevent.ssl", "SSLContext.wrap_socket", "wrap_socket"),
        )
    ),
]

_PROCESSES = [
    Hook(
        "A child learns whose it is. It may outlive an unmarked test, or serve marked tests from import on.",
        "os",
        "execve",
        always="portable.processes.starting",
        given=(2,),
    ),
    Hook(
        "The same.",
        "os",
        "posix_spawn posix_spawnp",
        always="portable.processes.starting",
        given=(2,),
        applies=not _IS_WINDOWS,
    ),
    Hook(
        "The same. In a marked test, a relay takes the place of a program that `stdio` names.",
        "subprocess gevent.subprocess",
        "Popen.__init__",
        marked="portable.stdio.starting",
        unmarked="portable.processes.starting",
        given=(11,),
    ),
    *(
        Hook(
            "The same. uvloop starts children past `subprocess`.",
            "uvloop",
            f"Loop.subprocess_{kind}",
            marked="portable.stdio.starting_async",
            unmarked="portable.processes.starting_async",
            given=(kind == "shell",),
        )
        for kind in ("exec", "shell")
    ),
    Hook(
        "A child that an unmarked test waits for can't outlive it, so it inherits none of our variables.",
        "subprocess",
        "run call",
        unmarked="portable.processes.unsteered",
    ),
    Hook("The same.", "os", "system", unmarked="portable.processes.unsteered"),
    Hook(
        "Our variables stay out of `os.environ`.",
        "os",
        "reload_environ",
        always="portable.native.reloading",
        applies=sys.version_info >= (3, 14),
    ),
    Hook(
        "A change to `os.environ` overwrites the native environment, as `load_dotenv()` may before it builds a client.",
        "os",
        "_Environ.__setitem__ _Environ.__delitem__",
        always="portable.native.following_changes",
    ),
]

_CACHES = [
    Hook("Tells a fetch from a cached table.", "tiktoken.load", "read_file", marked="portable.caches.noting"),
    Hook("A cached table is recorded.", "tiktoken.load", "read_file_cached", marked="portable.caches.tokenizer_table"),
    Hook("Tells a fetch from a cached file.", _HUB, "http_get", marked="portable.caches.noting"),
    Hook(
        "A cached file is recorded.",
        _HUB,
        "_hf_hub_download_to_cache_dir _hf_hub_download_to_local_dir",
        marked="portable.caches.hub_file",
    ),
    Hook(
        "Files come whole, and not as the pieces that Xet's own cache lacks.",
        _HUB,
        "is_xet_available parse_xet_file_data_from_response",
        marked="portable.caches.without_xet",
    ),
    Hook(
        "A cached list of files is recorded.",
        "huggingface_hub._snapshot_download",
        "read_tree_cache",
        marked="portable.caches.without_tree_cache",
    ),
    Hook(
        "A reply that an earlier run has cached is asked for all the same, and a replayed one is not kept for later.",
        "dspy.clients.cache",
        "Cache.get Cache.put",
        marked="portable.caches.for_one_test",
    ),
]

_GRPC_STUBS = [
    Hook(
        "Only a stub shows its method's message types, and it may be made long before a marked test calls it.",
        _GRPC_CHANNELS,
        f"Channel.{kind}",
        always="portable.grpc_hooks.noting_types",
        given=(kind,),
    )
    for kind in ("unary_unary", "unary_stream", "stream_unary", "stream_stream")
]

_GRPC_WAY = [
    Hook(
        "A channel goes to the gate, whatever its options say. It may be made long before a marked test uses it.",
        _GRPC_CHANNELS,
        "Channel.__init__",
        always="portable.grpc_hooks.through_the_gate",
    ),
    Hook(
        "For the same reason, a channel with roots of its own trusts our authority too.",
        "grpc",
        "ssl_channel_credentials",
        always="portable.grpc_hooks.trusting_us",
    ),
]

_OWNERS = [
    Hook(
        "A thread remembers who started it, so that what an unmarked test leaves behind lands in no cassette.",
        "threading",
        "Thread.start",
        always="intercept.owners.start_thread",
    ),
    Hook(
        "So does a job, since its worker may have been started by a marked test.",
        "concurrent.futures.thread",
        "_WorkItem.__init__",
        always="intercept.owners.stamp_job",
    ),
    Hook("The same.", "concurrent.futures.thread", "_WorkItem.run", always="intercept.owners.run_job"),
    Hook(
        "A callback works for whoever added it.",
        "concurrent.futures._base",
        "Future.add_done_callback",
        marked="intercept.owners.add_callback",
    ),
    *(
        Hook(
            "A job takes its test's variables to the worker. Once a marked test's has, the next must replace them.",
            modules,
            attributes,
            marked="intercept.owners.send_job",
            unmarked="intercept.owners.send_job_after_marked",
        )
        for modules, attributes in (
            (
                "concurrent.futures.process loky.process_executor joblib.externals.loky.process_executor",
                "ProcessPoolExecutor.submit",
            ),
            (
                "multiprocessing.pool",
                "Pool.apply_async Pool.map Pool.map_async Pool.starmap Pool.starmap_async Pool.imap "
                "Pool.imap_unordered",
            ),
        )
    ),
    Hook(
        "A fork server's children would have the environment of whichever test started that server.",
        "multiprocessing.process",
        "BaseProcess.start",
        always="intercept.owners.start_process",
    ),
]

_SHORTCUTS = [
    *(
        Hook(
            "Replay skips the socket. A client that was built in a replay gets the real key back for a live call.",
            library,
            attribute,
            marked=f"intercept.shortcuts.for_httpx.{kind}_shortcut",
            unmarked="intercept.shortcuts.for_httpx.restoring_keys",
            given=(library,),
        )
        for library in _HTTPX
        for kind, attribute in (
            ("sync", "HTTPTransport.handle_request"),
            ("async", "AsyncHTTPTransport.handle_async_request"),
        )
    ),
    Hook(
        "Replay skips the socket.",
        "urllib3.connectionpool",
        "HTTPConnectionPool.urlopen",
        marked="intercept.shortcuts.for_urllib3.shortcut",
    ),
    Hook(
        "Replay skips the socket. A marked test's connection is not reused after it.",
        "aiohttp.connector",
        "BaseConnector.connect",
        marked="intercept.shortcuts.for_aiohttp.shortcut",
        unmarked="portable.announcing.aiohttp_connect_afresh",
    ),
]

# In the tests' own process, the shortcuts do this.
_ANNOUNCING = [
    Hook(
        "A path tells whether a loopback port serves a model.",
        " ".join(_HTTPX),
        "Client.send AsyncClient.send",
        marked="portable.announcing.sending",
    ),
    Hook("The same.", "aiohttp.connector", "BaseConnector.connect", marked="portable.announcing.aiohttp_connect"),
]

_RETRIES = [
    *(
        Hook(
            "A recorded failure needs no time to pass before its retry.",
            modules,
            attribute,
            marked="intercept.backoff.skippable",
            given=(no_wait,),
        )
        for modules, attribute, no_wait in (
            ("openai._base_client anthropic._base_client groq._base_client", "BaseClient._calculate_retry_timeout", 0),
            ("botocore.retryhandler", "delay_exponential", 0),
            ("botocore.retries.standard", "ExponentialBackoff.delay_amount", 0),
            ("botocore.retries.adaptive", "ClientRateLimiter.on_receiving_response", None),
            ("google.genai._gaos.utils.retries", "_get_sleep_interval", 0),
            ("urllib3.util.retry", "Retry.sleep", None),
        )
    ),
    Hook(
        "The same, where it is google-genai that waits.",
        "tenacity.wait",
        "wait_exponential_jitter.__call__",
        marked="intercept.backoff.skippable_for_google",
    ),
]

_BLOCKBUSTER = Hook(
    "Our own blocking calls are not reported. A fixture may turn blockbuster on before a marked test starts.",
    "blockbuster.blockbuster",
    "BlockBusterFunction.activate",
    always="intercept.blockbuster.excusing",
)

_EVERYWHERE = [*_NAMES, *_CONNECTIONS, *_TRUST, *_PROCESSES, *_CACHES, *_GRPC_STUBS]
IN_CHILDREN = [*_EVERYWHERE, *_ANNOUNCING]
IN_THE_TESTS = [*_EVERYWHERE, *_GRPC_WAY, *_OWNERS, *_SHORTCUTS, *_RETRIES, _BLOCKBUSTER]
# Added in a proof's process and its children, if there is such a file.
IN_A_PROOF = [
    Hook("A file that a clone lacks reads as empty.", "builtins io", "open", always="portable.hidden_files.hiding")
]
# Added with `vcr = true`.
FOR_VCR_SUITES = [
    Hook(
        "A block of vcrpy's own keeps its traffic. A shared fixture may open it before a marked test starts.",
        "vcr.cassette",
        f"CassetteContextDecorator.{method}",
        always=f"pytest_plugin.vcr.nested.{name}",
    )
    for method, name in (("__enter__", "entering"), ("__exit__", "leaving"))
]
