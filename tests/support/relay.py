import contextlib
import socket
import threading
import time


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Relay:
    """Passes loopback connections on `port` to another port, and disturbs one client without touching the server.

    `delay` holds each of the client's sends for that many seconds, and `refusing` closes new connections.
    `rewrite` is a function that changes what the server sends, and `watch` one that sees each of the client's sends.
    `connections` counts those accepted, and `sent` is all that clients have sent. Kafka's clients
    learn the broker's own address and so go around a relay: use a KafkaRelay for them.
    """

    def __init__(self, target_port, delay=0.0):
        self.delay, self.refusing = delay, False
        self.rewrite = self.watch = None
        self.connections, self.sent = 0, bytearray()
        self._target = ("127.0.0.1", target_port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._sockets, self._stranded = [], set()
        self._flowing = threading.Event()
        self._flowing.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def freeze(self):
        """Passes nothing more, with the connections open."""
        self._flowing.clear()

    def thaw(self):
        self._flowing.set()

    def strand(self):
        """Drops all that is sent on the connections that are open now, as a firewall that has forgotten them does."""
        self._stranded.update(self._sockets)

    def cut(self):
        """Breaks the connections that are open now."""
        sockets, self._sockets = self._sockets, []
        hang_up(*sockets)

    def close(self):
        hang_up(self._listener)
        self._listener.close()
        self.cut()
        self.thaw()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self.connections += 1
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        with contextlib.suppress(OSError), client:
            if self.refusing:
                return
            with socket.create_connection(self._target) as server:
                self._sockets += [client, server]
                replies = threading.Thread(target=self._pump, args=(server, client, False), daemon=True)
                replies.start()
                self._pump(client, server, True)
                replies.join()

    def _pump(self, source, target, from_client):
        with contextlib.suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 18):
                if from_client:
                    self.sent += data
                    if watch := self.watch:
                        watch(data)
                    time.sleep(self.delay)
                elif rewrite := self.rewrite:
                    data = rewrite(data)
                self._flowing.wait()
                if source not in self._stranded:
                    target.sendall(data)
        hang_up(source, target)


class Trap(Relay):
    """Once the client has sent `trigger`, passes it on, and nothing more either way. It springs once.

    With `holds_trigger`, the trigger waits too.
    """

    holds_trigger = False

    def __init__(self, port, trigger):
        self.trigger, self.sprung = trigger, False
        super().__init__(port)

    def _pump(self, source, target, from_client):
        if not from_client:
            return super()._pump(source, target, from_client)
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 18):
                self._flowing.wait()
                if not self.sprung and self.trigger in data:
                    self.freeze()
                    self.sprung = True
                    if self.holds_trigger:
                        self._flowing.wait()
                target.sendall(data)
        hang_up(target)


def hang_up(*sockets):
    for end in sockets:
        with contextlib.suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
