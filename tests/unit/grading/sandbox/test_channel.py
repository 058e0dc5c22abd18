"""A channel survives a peer that stalls, floods or disappears."""

import json
import os
import pickle
import socket
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from d2lmini.grading.sandbox import channel
from d2lmini.grading.sandbox.channel import MessageChannel, connect_pipes
from d2lmini.grading.sandbox.protocol import CellRequest

SHORT_TIMEOUT, LONG_TIMEOUT = 0.002, 60


@pytest.fixture
def endpoints():
    ours, peer = socket.socketpair()
    with ours, peer:
        yield MessageChannel(ours), peer


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.dictionaries(st.just("key"), st.text(max_size=5)), min_size=1, max_size=4),
    st.integers(1, 30),
)
def test_messages_arrive_whole_however_they_are_split(messages, chunk_size):
    data, received = "".join(f"{json.dumps(each)}\n" for each in messages).encode(), []
    ours, peer = socket.socketpair()
    with ours, peer:
        connection = MessageChannel(ours)
        for start in range(0, len(data), chunk_size):
            chunk = data[start : start + chunk_size]
            peer.sendall(chunk)
            received += [
                connection.receive_message(LONG_TIMEOUT) for _ in range(chunk.count(b"\n"))
            ]
            with pytest.raises(TimeoutError):
                connection.receive_message(SHORT_TIMEOUT)
    assert received == messages


def test_request_to_a_peer_that_does_not_read_times_out_and_resumes(endpoints):
    (connection, peer), request = endpoints, CellRequest("x" * 2_000_000, "given")
    connection.queue_request(request)
    peer.setblocking(False)
    data = b""
    while len(data) < len(pickle.dumps(request)):
        with pytest.raises(TimeoutError):
            connection.receive_message(SHORT_TIMEOUT)
        with suppress(BlockingIOError):
            data += peer.recv(2**20)
    assert pickle.loads(data) == request


@pytest.mark.parametrize("data", [b"", b'{"a": 1}', b"{\n", b"[]\n", b"\xff\n"])
def test_invalid_or_unterminated_message_is_none(endpoints, data):
    connection, peer = endpoints
    peer.sendall(data)
    peer.close()
    assert connection.receive_message(LONG_TIMEOUT) is None


def test_endless_line_is_refused(endpoints, monkeypatch):
    connection, peer = endpoints
    monkeypatch.setattr(channel, "MAX_LINE_BYTES", 100)
    peer.sendall(b"1" * 101)
    assert connection.receive_message(LONG_TIMEOUT) is None


def test_pipes_carry_both_directions_and_the_exit():
    (reply_reader, reply_writer), (request_reader, request_writer) = os.pipe(), os.pipe()
    with (
        connect_pipes(open(reply_reader, "rb"), open(request_writer, "wb")) as ours,
        open(request_reader, "rb") as requests,
    ):
        connection = MessageChannel(ours)
        connection.queue_request(CellRequest("1", "given"))
        os.write(reply_writer, b'{"a": 2}\n')
        assert connection.receive_message(LONG_TIMEOUT) == {"a": 2}
        assert pickle.load(requests) == CellRequest("1", "given")
        os.close(reply_writer)
        assert connection.receive_message(LONG_TIMEOUT) is None
        assert requests.read() == b""
