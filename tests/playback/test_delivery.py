import sys

import pytest

from replayer import UsageError, VerificationError
from tests.recordings import exchange, stream

EVENTS = [{"text": "é"}, {"text": "b"}, {"text": "c"}]
RECORDED = stream({}, EVENTS)
CHUNKS = RECORDED.response.chunks


def read_until_error(way, error, **options):
    pieces = []
    with pytest.raises(error), way.stream({}, **options) as response:
        for piece in response.iter_raw():
            pieces.append(piece)
    return pieces


def test_each_event_comes_by_itself(way):
    with way.playing(RECORDED):
        assert way.pieces({}) == CHUNKS


@pytest.mark.parametrize(("chunk", "size"), [("byte", 1), (7, 7)])
def test_fixed_pieces(way, chunk, size):
    whole = b"".join(CHUNKS)
    with way.playing(RECORDED, chunk=chunk):
        assert way.pieces({}) == [whole[start : start + size] for start in range(0, len(whole), size)]


def test_random_pieces_follow_their_seed(way):
    runs = []
    for seed in (1, 1, 2):
        with way.playing(RECORDED, chunk=f"random:{seed}"):
            runs.append(way.pieces({}))
    assert runs[0] == runs[1] != runs[2]
    assert b"".join(runs[2]) == b"".join(CHUNKS)


def test_the_recorded_pace_is_scaled(way):
    slow = stream({}, EVENTS, timing=[0, 0, 3_600_000, 0])
    with way.playing(slow, pace=1):
        assert read_until_error(way, way.library.ReadTimeout, timeout=way.library.Timeout(10, read=0.3)) == CHUNKS[:1]
    with way.playing(slow, pace=1e-6):
        assert way.pieces({}) == CHUNKS


def test_a_stream_that_the_provider_cut_is_cut_again(way):
    with way.playing(stream({}, EVENTS, end="cut")):
        assert read_until_error(way, way.library.RemoteProtocolError) == CHUNKS


def test_a_stream_that_never_ended_stays_open(way):
    with way.playing(stream({}, EVENTS, end="abandoned")) as replay:
        with way.stream({}) as response:
            pieces = response.iter_raw()
            assert [next(pieces) for _ in CHUNKS] == CHUNKS
            assert not replay.requests[0].hung_up
        replay.wait_for_hangup()


def test_cut_and_then_the_retry_succeeds(way):
    with way.playing(RECORDED) as replay:
        replay.faults.cut(after=2)
        assert read_until_error(way, way.library.RemoteProtocolError) == CHUNKS[:2]
        assert way.pieces({}) == CHUNKS
        assert [request.hung_up for request in replay.requests] == [False, False]


def test_reset(way):
    errors = (way.library.ReadError,)
    if way.name == "requests" and sys.version_info < (3, 13):
        # There a blocking TLS socket may read any server's reset as the end of the stream.
        errors += (way.library.RemoteProtocolError,)
    with way.playing(RECORDED) as replay:
        replay.faults.reset()
        assert read_until_error(way, errors) == []


@pytest.mark.parametrize("after", [None, 1])
def test_a_stall_lasts_until_the_read_timeout(way, after):
    with way.playing(RECORDED) as replay:
        replay.faults.stall(after=after)
        assert (
            read_until_error(way, way.library.ReadTimeout, timeout=way.library.Timeout(10, read=0.3))
            == CHUNKS[: after or 0]
        )
        replay.wait_for_hangup()


def test_a_delay_times_out_only_if_it_is_too_long(way):
    with way.playing(exchange({}), exchange({})) as replay:
        replay.faults.delay(3600)
        replay.faults.delay(0.01)
        with pytest.raises(way.library.ReadTimeout):
            way.post({}, timeout=way.library.Timeout(10, read=0.1))
        assert way.post({}).json() == {"ok": True}


def test_errors_and_then_success(way):
    with way.playing(exchange({}), exchange({"n": 2})) as replay:
        replay.faults.status(529, times=2, request=1)
        statuses = [way.post(body).status_code for body in ({}, {"n": 2}, {"n": 2}, {"n": 2})]
    assert statuses == [200, 529, 529, 200]


def test_a_retry_may_bring_a_new_client_id(way):
    with way.playing(exchange({"id": "replayer-client-1x"}, ["replayer-client-1x"])) as replay:
        replay.faults.status(429)
        assert [way.post({"id": "first"}).status_code, way.post({"id": "second"}).json()] == [429, ["second"]]


def test_an_error_status_does_not_count_as_playing(way):
    with pytest.raises(VerificationError, match="never came"), way.playing(exchange({})) as replay:
        replay.faults.status(429)
        assert way.post({}).status_code == 429


def test_an_error_event_inside_a_200(way):
    with way.playing(RECORDED) as replay:
        replay.faults.error_event(after=1, message="Busy")
        first, error = way.pieces({})
    assert first == CHUNKS[0]
    assert b'"message":"Busy"' in error


def test_a_held_stream_moves_step_by_step(way):
    with way.playing(RECORDED) as replay:
        hold = replay.faults.hold(after=1)
        with way.stream({}, timeout=way.library.Timeout(10, read=0.5)) as response:
            pieces = response.iter_raw()
            assert next(pieces) == CHUNKS[0]
            hold.step()
            assert next(pieces) == CHUNKS[1]
            with pytest.raises(way.library.ReadTimeout):
                next(pieces)
        replay.wait_for_hangup()


def test_a_released_stream_ends_with_no_hangup(way):
    with way.playing(RECORDED) as replay:
        replay.faults.hold().release()
        assert way.pieces({}) == CHUNKS
        with pytest.raises(VerificationError, match="did not hang up"):
            replay.wait_for_hangup(timeout=0.05)


def test_a_fault_that_never_strikes_fails_the_test(way):
    with pytest.raises(VerificationError, match=r"cut\(after=9\) never struck"), way.playing(RECORDED) as replay:
        replay.faults.cut(after=9)
        way.pieces({})


def test_impossible_faults_are_refused(way):
    with way.playing() as replay:
        for plan in (
            lambda: replay.faults.status(200),
            lambda: replay.faults.cut(after=-1),
            lambda: replay.faults.close(after=0, code=7),
        ):
            with pytest.raises(UsageError):
                plan()
