"""The `stdio` setting, with real child processes."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from subprocess import PIPE

import anyio
import pytest

import replayer
from replayer import VerificationError
from replayer.cassette import Cassette
from replayer.cassette.writer import encode_cassette
from replayer.cli import main
from replayer.errors import ReplayerError
from replayer.scrub.secrets.commands import without_secrets
from tests.recordings import conversation

SERVER = """
import os, sys
for line in sys.stdin.buffer:
    exec(line)
    sys.stdout.flush()
"""
TOKEN = "trk" + "9fK2mQ7xZ4bW8nR1vC5yH3jL6pT0"
posix = pytest.mark.skipif(os.name != "posix", reason="Windows has no signals")


class Program:
    """Runs each line that it reads, and exists only while it is recorded."""

    def __init__(self, folder):
        self.file, self.cassette = folder / "server.py", folder / "c.json"
        self.command = [sys.executable, "-I", "-S", str(self.file)]

    def playing(self, mode="replay"):
        self.file.write_text(SERVER) if mode == "record" else self.file.unlink(missing_ok=True)
        return replayer.use(self.cassette, mode=mode, stdio=["python -I -S server.py*"])

    def both_ways(self, talk):
        with self.playing("record"):
            recorded = talk()
        with self.playing():
            assert talk() == recorded
        return recorded

    def run(self, *lines, arguments=(), **options):
        given = "".join(f"{line}\n" for line in lines).encode()
        done = subprocess.run([*self.command, *arguments], input=given, capture_output=True, check=False, **options)
        assert done.args == [*self.command, *arguments]
        return done.returncode, done.stdout.replace(b"\r\n", b"\n"), done.stderr.replace(b"\r\n", b"\n")


@pytest.fixture
def program(tmp_path):
    return Program(tmp_path)


def test_any_bytes_and_the_exit_status_come_back(program):
    said = b'{"a": 1}\nplain\n\n\xff\n{"@stderr":"no"}\nunfinished'
    lines = [f"sys.stdout.buffer.write({said!r})", "sys.stdout.flush(); sys.exit('broken')"]
    assert program.both_ways(lambda: program.run(*lines)) == (1, said, b"broken\n")
    assert json.loads(program.cassette.read_text())["interactions"][0]["transport"] == "stdio"


async def with_asyncio(command):
    child = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE)
    child.stdin.write(b"print(os.getpid())\n")
    answer = await child.stdout.readline()
    child.stdin.close()
    return int(answer), await child.wait()


async def with_a_shell(command):
    child = await asyncio.create_subprocess_shell(subprocess.list2cmdline(command), stdin=PIPE, stdout=PIPE)
    return int((await child.communicate(b"print(os.getpid())\n"))[0]), child.returncode


async def with_anyio(command):
    done = await anyio.run_process(command, input=b"print(os.getpid())\n")
    return int(done.stdout), done.returncode


@pytest.mark.parametrize(
    ("talk", "loop"),
    [(with_asyncio, "asyncio"), (with_asyncio, "uvloop"), (with_a_shell, "uvloop"), (with_anyio, "trio")],
)
def test_event_loops(program, talk, loop):
    library = pytest.importorskip(loop)
    start = (
        (lambda: library.run(talk, program.command)) if loop == "trio" else lambda: library.run(talk(program.command))
    )
    assert program.both_ways(start)[1] == 0


def test_a_python_child_may_start_it(program):
    app = f"import subprocess; subprocess.run({program.command!r}, input=b'print(os.getpid())')"
    assert program.both_ways(lambda: subprocess.check_output([sys.executable, "-c", app])).strip().isdigit()


@posix
@pytest.mark.parametrize("number", [signal.SIGTERM, getattr(signal, "SIGKILL", None)])
@pytest.mark.parametrize("is_asked", [True, False])
def test_a_signal_ends_it(program, number, is_asked):
    def talk():
        with subprocess.Popen(program.command, stdin=PIPE, stdout=PIPE, bufsize=0) as child:
            if is_asked:
                child.stdin.write(b"print('up', flush=True); import time; time.sleep(600)\n")
                assert child.stdout.readline() == b"up\n"
            child.send_signal(number)
            return child.wait()

    assert program.both_ways(talk) == -number


@pytest.mark.parametrize(
    ("lines", "arguments", "complaint"),
    [
        (["print(1)", "print(3)"], [], "The program python: client frame 2 differs"),
        (["print(1)"], [], r"sent only 1 of its.*\n.*record"),
        (["print(1)", "print(2)", "print(3)"], [], "client frame 3 is extra"),
        (["print(1)", "print(2)"], ["--write"], r"\$\.arguments\[3\]"),
    ],
)
def test_a_change_fails(program, lines, arguments, complaint):
    with program.playing("record"):
        program.run("print(1)", "print(2)")
    with pytest.raises(VerificationError, match=complaint), program.playing():
        assert program.run(*lines, arguments=arguments)[0] == 1


def test_a_changed_line_can_be_accepted_shown_and_compared(program, capsys):
    with program.playing("record"):
        program.run("print('one')")
    before = program.cassette.with_name("before.json")
    before.write_bytes(program.cassette.read_bytes())
    with program.playing("accept"):
        assert program.run("print('two')") == (0, b"one\n", b"")
    main(["show", str(program.cassette)])
    assert 'RUN stdio://process/python {"arguments":["-I"' in capsys.readouterr().out
    main(["diff", str(before), str(program.cassette)])
    assert "print('two')" in capsys.readouterr().out


def test_whether_calls_overlapped_is_no_change(tmp_path):
    asks = [("client", {"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": [id]}) for id in (1, 2)]
    answers = [("server", {"jsonrpc": "2.0", "id": id, "result": id}) for id in (1, 2)]
    orders = {"old": [asks[0], answers[0], asks[1], answers[1]], "new": [*asks, *answers[::-1]], "fewer": asks[:1]}
    for name, frames in orders.items():
        (tmp_path / name).write_bytes(encode_cassette(Cassette([conversation(*frames)])))
    assert main(["diff", "--fail-on=request,provider,model", str(tmp_path / "old"), str(tmp_path / "new")]) == 0
    assert main(["diff", str(tmp_path / "new"), str(tmp_path / "fewer")]) == 1


def test_its_secrets_stay_out_and_replay_has_their_variable(program, monkeypatch):
    def talk():
        environ = {**os.environ, "GITHUB_TOKEN": os.environ["TRACKER_TOKEN"], "DB_PASSWORD": TOKEN.upper()}
        line = "print(os.environ['GITHUB_TOKEN'], os.environ['DB_PASSWORD'], sys.argv[1:])"
        return program.run(line, arguments=["--api-key", TOKEN[::-1], "--max-tokens=5"], env=environ)[1]

    monkeypatch.setenv("TRACKER_TOKEN", TOKEN)
    with program.playing("record"):
        assert TOKEN.encode() in talk()
    monkeypatch.delenv("TRACKER_TOKEN")
    saved = program.cassette.read_text()
    assert not any(secret in saved for secret in (TOKEN, TOKEN.upper(), TOKEN[::-1]))
    with program.playing():
        assert b"--max-tokens=5" in talk()


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("--token abc -v", "--token (secret) -v"),
        ("--apiKey=abc -e GITHUB_PAT=abc", "--apiKey=(secret) -e GITHUB_PAT=(secret)"),
        ("postgres://ada:hunter2@db/shop", "postgres://ada:(secret)@db/shop"),
        ("--no-auth --port 1 --token-file a.txt", "--no-auth --port 1 --token-file a.txt"),
    ],
)
def test_an_option_holds_a_secret_if_a_variable_of_its_name_would(given, shown):
    assert without_secrets(given.split(), {}, {})[0] == shown.split()


def test_its_own_calls_are_no_part_of_the_recording(program):
    with program.playing("record"):
        assert program.run("print('REPLAYER_GUARD' in os.environ)")[1] == b"False\n"


def test_other_children_really_run(program):
    with program.playing("record"):
        program.run()
    with program.playing():
        program.run()
        assert subprocess.check_output([sys.executable, "-ISc", "print(7)"]).strip() == b"7"


def test_a_missing_program_is_not_recorded(tmp_path):
    with pytest.raises(ReplayerError, match="The program absent could not be run"):
        with replayer.use(tmp_path / "c.json", mode="record", stdio=["absent"]):
            subprocess.run([str(tmp_path / "absent")], check=False)
    assert not (tmp_path / "c.json").exists()


@pytest.mark.slow
def test_tests_that_share_one_conversation_are_told_to_have_their_own(project):
    project.makepyprojecttoml('[tool.replayer]\nstdio = ["python -I*"]')
    project.makepyfile(f"""
        import subprocess, sys, pytest

        @pytest.fixture(scope="module")
        def child():
            with subprocess.Popen([sys.executable, "-ISc", {SERVER!r}], stdin=-1, stdout=-1, bufsize=0) as child:
                yield child

        @pytest.mark.cassette
        @pytest.mark.parametrize("number", [1, 2])
        def test_it(child, number):
            child.stdin.write(b"print(%d)\\n" % number)
            assert int(child.stdout.readline()) == number
    """)
    project.run_tests("--cassettes=record").assert_outcomes(passed=2)
    project.run_tests("-k", "2").stdout.fnmatch_lines(["*give the fixture function scope*"])
