"""`replayer.use` as a decorator, and in pytest's summary."""

import asyncio

import httpx
import pytest

import replayer
from tests.recordings import exchange, write

URL = "https://llm.test/v1/chat/completions"


def plain(n):
    return httpx.post(URL, json={"n": n}).status_code


async def coroutine(n):
    await asyncio.sleep(0)
    return plain(n)


def generator(n):
    yield plain(n)


async def async_generator(n):
    yield plain(n)


async def first(items):
    return [item async for item in items][0]  # noqa: RUF015 - it must run to its end


KINDS = {
    plain: lambda result: result,
    coroutine: asyncio.run,
    generator: lambda items: [*items][0],  # noqa: RUF015
    async_generator: lambda items: asyncio.run(first(items)),
}


@pytest.mark.parametrize("function", KINDS)
def test_the_body_of_any_kind_of_function_runs_under_the_cassette(function, tmp_path):
    decorated = replayer.use(write(tmp_path / "c.json", exchange({"n": 1}, {}, url=URL)))(function)
    assert [KINDS[function](decorated(1)) for _ in range(2)] == [200, 200]
    with pytest.raises(replayer.VerificationError, match=r"\$\.n"):
        KINDS[function](decorated(2))


def test_what_would_skip_the_body_is_refused():
    with pytest.raises(replayer.UsageError, match="parentheses"):
        replayer.use(plain)
    with pytest.raises(replayer.UsageError, match="not a class"):
        replayer.use()(type("TestGroup", (), {}))
    with pytest.raises(replayer.UsageError, match="directly above `async def`"):
        replayer.use()(lambda: coroutine(1))()


def test_a_body_that_cannot_be_decoded_fails_the_block():
    with pytest.raises(replayer.VerificationError, match="gzip"), replayer.use() as replay:
        replay.answer_any()
        httpx.post(URL, content=b"not gzip", headers={"content-encoding": "gzip"})


@pytest.mark.slow
def test_blocks_count_in_the_summary(project):
    project.write_tests("""
        import replayer

        @replayer.use("a.json")
        def test_a(): ask({})

        def test_b():
            with replayer.use("b.json"):
                ask({})
    """)
    project.run_tests("--cassettes=record").stdout.fnmatch_lines(["2 recorded", "recorded a.json"])
    project.run_tests().stdout.fnmatch_lines(["2 replayed"])
