"""Relays that can lose the answer to a commit, which the server has made."""

import contextlib
import socket
import threading

from support.relay import Relay, hang_up

OFFSET_COMMIT, END_TRANSACTION = 8, 26


class CommitRelay(Relay):
    def __init__(self, target_port, is_commit):
        self._is_commit = is_commit
        self._armed, self._unanswered = threading.Semaphore(0), set()
        self._then, self.has_lost = None, False
        super().__init__(target_port)

    def lose_next_answer(self, then=lambda: None):
        """When the server answers the next commit, calls `then` and hangs up on the client."""
        self._then, self.has_lost = then, False
        self._armed.release()

    def _pump(self, source, target, from_client):
        with contextlib.suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 18):
                if source in self._unanswered:
                    break
                if from_client and self._is_commit(data) and self._armed.acquire(blocking=False):
                    self._unanswered.add(target)
                target.sendall(self.rewrite(data) if self.rewrite and not from_client else data)
        if source in self._unanswered:
            self._then()
            self.has_lost = True
        hang_up(source, target)


def database_relay(port):
    return CommitRelay(port, lambda data: data.endswith(b"COMMIT"))


def kafka_relay(port, request):
    """`request` is the API key that counts as a commit."""

    def is_commit(data):
        return int.from_bytes(data[:4]) == len(data) - 4 and int.from_bytes(data[4:6]) == request

    def address(port):
        return b"127.0.0.1" + port.to_bytes(4)

    relay = CommitRelay(port, is_commit)
    # Clients go on to the address that the broker gives as its own.
    relay.rewrite = lambda data: data.replace(address(port), address(relay.port))
    return relay
