"""Exchange messages with a kernel, which may stop reading, or write anything at any time."""

import json
import os
import pickle
import socket
import threading
import time
from contextlib import suppress
from typing import IO, Any

from d2lmini.grading.sandbox import protocol

CHUNK_BYTES = 2**16
MAX_LINE_BYTES = 2 * protocol.MAX_IMAGE_BYTES


class MessageChannel:
    """The grader's end of a kernel's socket. No call blocks for longer than its timeout."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self._unsent, self._received = memoryview(b""), bytearray()
        self._searched_count = 0  # the bytes of `_received` that are known to hold no newline

    def queue_request(self, request: protocol.KernelSetup | protocol.KernelRequest) -> None:
        """Send `request` during the next calls of `receive_message`."""
        self._unsent = memoryview(pickle.dumps(request))

    def receive_message(self, timeout: float) -> dict[str, Any] | None:
        """Return the next line's JSON object, or None if it is invalid or the kernel has exited.

        Raises TimeoutError after `timeout` seconds. A later call continues the transfer.
        """
        try:
            line = self._receive_line(time.monotonic() + timeout)
            message = None if _has_too_many_values(line) else json.loads(line)
        except TimeoutError:
            raise
        except (ValueError, OSError, RecursionError):
            return None
        return message if isinstance(message, dict) else None

    def _receive_line(self, deadline: float) -> bytearray:
        while self._unsent:
            self._set_deadline(deadline)
            self._unsent = self._unsent[self.connection.send(self._unsent) :]
        while (end := self._received.find(b"\n", self._searched_count)) < 0:
            self._searched_count = len(self._received)
            if self._searched_count > MAX_LINE_BYTES:
                raise ValueError("the line exceeds MAX_LINE_BYTES")
            self._set_deadline(deadline)
            if not (chunk := self.connection.recv(CHUNK_BYTES)):
                raise ConnectionError("the kernel has closed its socket")
            self._received += chunk
        line, self._searched_count = self._received[:end], 0
        del self._received[: end + 1]
        return line

    def _set_deadline(self, deadline: float) -> None:
        if (remaining_seconds := deadline - time.monotonic()) <= 0:
            raise TimeoutError
        self.connection.settimeout(remaining_seconds)


def _has_too_many_values(line: bytearray) -> bool:
    """Once parsed, a line of empty lists takes 25 times as much memory."""
    limit = 2 * protocol.MAX_REPLY_VALUES
    return len(line) > limit and sum(map(line.count, (b",", b"[", b"{"))) > limit


def connect_pipes(reader: IO[bytes], writer: IO[bytes]) -> socket.socket:
    """Return a socket that threads connect to two pipes. Windows has no timeouts on a pipe."""
    connection, bridge = socket.socketpair()

    def copy_requests() -> None:
        with suppress(OSError), writer:
            while chunk := bridge.recv(CHUNK_BYTES):
                writer.write(chunk)
                writer.flush()

    def copy_replies() -> None:
        with suppress(OSError), reader, bridge:
            while chunk := os.read(reader.fileno(), CHUNK_BYTES):
                bridge.sendall(chunk)
            bridge.shutdown(socket.SHUT_RDWR)

    for target in (copy_requests, copy_replies):
        threading.Thread(target=target, daemon=True).start()
    return connection
