"""A disk that syncs slowly, and a broker that is far away. Run as a script, this is the relay."""

import asyncio
import subprocess
import sys
from contextlib import contextmanager

from tests.support.ports import free_port, listens
from tests.support.waiting import until


def with_slow_syncs(millis):
    """What to put before a command, so that each of its syncs takes that much longer."""
    if not millis:
        return []
    calls = "fsync,fdatasync"
    delay = f"--inject={calls}:delay_exit={millis}ms"
    return ["strace", "-Dfqq", "--seccomp-bpf", f"--trace={calls}", delay, "-o", "/dev/null"]


@contextmanager
def far_away(rabbit, millis):
    """The broker's URL, through a relay that adds that much to each round trip."""
    if not millis:
        yield rabbit.url
        return
    port = free_port()
    command = [sys.executable, "-m", __name__, *map(str, (port, rabbit.port, millis))]
    with subprocess.Popen(command) as relay:
        try:
            until(lambda: listens(port))
            yield rabbit.url.replace(f":{rabbit.port}/", f":{port}/")
        finally:
            relay.kill()


async def _relay(port, target, millis):
    loop = asyncio.get_running_loop()

    async def forward(reader, writer):
        while data := await reader.read(2**20):
            loop.call_later(millis / 2000, writer.write, data)
            await asyncio.sleep(0.001)  # Larger reads leave the cores to those that are measured.
        loop.call_later(millis / 2000, writer.close)

    async def serve(from_client, to_client):
        from_broker, to_broker = await asyncio.open_connection("127.0.0.1", target, limit=2**22)
        both = forward(from_client, to_broker), forward(from_broker, to_client)
        await asyncio.gather(*both, return_exceptions=True)

    await (await asyncio.start_server(serve, "127.0.0.1", port)).serve_forever()


if __name__ == "__main__":
    asyncio.run(_relay(*map(int, sys.argv[1:])))
