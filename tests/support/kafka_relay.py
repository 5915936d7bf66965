from support.relay import Relay

# The keys of requests in Kafka's protocol.
PRODUCE, ADD_OFFSETS_TO_TXN, END_TXN, TXN_OFFSET_COMMIT = 0, 25, 26, 28


def address(port):
    return b"127.0.0.1" + port.to_bytes(4)


class KafkaRelay(Relay):
    """A relay that poses as the broker in its answers, so that a client sends it every request."""

    def __init__(self, kafka):
        self._broker_port = int(kafka.client_config["bootstrap.servers"].rpartition(":")[2])
        super().__init__(self._broker_port)
        self.bootstrap = f"127.0.0.1:{self.port}"
        self.rewrite = self._answer
        self.sprung = False
        self._awaited = None

    def freeze_at(self, *keys, delivered=False):
        """Freezes once requests with these keys have come in this order, before the last or before its answer."""
        keys = list(keys)

        def watch(request):
            if keys and request[4:6] == keys[0].to_bytes(2):
                keys.pop(0)
                if not keys and delivered:
                    self._awaited = request[8:12]
                elif not keys:
                    self._spring()

        self.watch = watch

    def _spring(self):
        self.freeze()
        self.sprung, self._awaited = True, None

    def _answer(self, data):
        # Another connection may use the same correlation id, but has no answer this short.
        if data[4:8] == self._awaited and len(data) <= 15:
            self._spring()
        return data.replace(address(self._broker_port), address(self.port))
