"""Numbered messages, each published once at most."""

import threading
import time

import pika

from tests.support.proxy import Proxy

KEYS = ["quorum"] * 4 + ["limited"] + ["classic"] * 2 + ["sharded"] * 2 + ["stream"]
_AT_ONCE = 200
_COMMIT_SECONDS = 15


def is_garbled(n):
    return n % 997 == 0


def body(n):
    if is_garbled(n):
        return b"garbled %d" % n
    return b'{"n": %d, "part": "p%d", "text": "%s"}' % (n, n % 3, b"message %d " % n * 8)


class Feed:
    """It publishes steadily, up to the number that it is allowed."""

    def __init__(self, rabbit, rate):
        self.sent = self._allowed = 0
        self.unsure = set()
        """The broker never answered for these. Sent again, they could be doubled at the source."""
        self._relay, self._rate, self._channel = Proxy(rabbit.port), rate, None
        threading.Thread(target=self._publish, daemon=True).start()

    def allow(self, count):
        self._allowed = max(count, self._allowed)

    def allow_more(self, count, most):
        self.allow(min(self._allowed + count, most))

    def _publish(self):
        while True:
            numbers = range(self.sent, min(self.sent + _AT_ONCE, self._allowed))
            behind = self._allowed - self.sent > 3 * self._rate
            time.sleep(0.002 if behind else max(len(numbers) / self._rate, 0.02))
            if numbers:
                # Just after its restart, RabbitMQ 3.10 may never answer a commit.
                (patience := threading.Timer(_COMMIT_SECONDS, self._relay.cut)).start()
                try:
                    self._send(numbers)
                except (pika.exceptions.AMQPError, OSError):
                    self._channel = None
                patience.cancel()

    def _send(self, numbers):
        if not self._channel:
            address = pika.ConnectionParameters("127.0.0.1", self._relay.port, heartbeat=0)
            self._channel = pika.BlockingConnection(address).channel()
        self._channel.tx_select()
        for n in numbers:
            key, sent = (
                KEYS[n % len(KEYS)],
                pika.BasicProperties(delivery_mode=2, message_id=str(n)),
            )
            # It has also dropped what was routed to a stream through an exchange.
            exchange = "" if key in ("stream", "limited") else "tests"
            self._channel.basic_publish(exchange, key, body(n), sent)
        try:
            self._channel.tx_commit()
        except BaseException:
            self.unsure.update(numbers)
            raise
        finally:
            self.sent = numbers.stop
