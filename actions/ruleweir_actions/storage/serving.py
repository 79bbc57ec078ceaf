"""The worker's side of `storage.worker`. It imports little, so that it starts quickly."""

import os
import pickle
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any


def serve(operations: object) -> None:
    """Call the methods that the engine asks for, until the engine is gone."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the engine, which ends us.
    replying, replies = threading.Lock(), sys.stdout.buffer

    def answer(number: int, name: str, arguments: tuple[Any, ...]) -> None:
        reply: tuple[int, str | None, Any]
        try:
            reply = (number, None, getattr(operations, name)(*arguments))
        except BaseException as error:  # A panic in the client is not an Exception.
            reply = (number, f"{type(error).__name__}: {error}", None)
        with replying:
            pickle.dump(reply, replies)
            replies.flush()

    workers = ThreadPoolExecutor(256)
    try:
        while True:
            workers.submit(answer, *pickle.load(sys.stdin.buffer))
    finally:
        # The engine is gone. A write that went on could outlive the next engine's clean-up.
        os._exit(0)
