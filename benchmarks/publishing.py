"""CPU time to publish and confirm one message: our bulk publisher, and aio-pika's own.

Usage: python -m benchmarks.publishing amqp://localhost/
"""

import asyncio
import sys
import time

import aio_pika

from ruleweir.adapters.rabbitmq.broker import RabbitBroker, parse_addresses
from ruleweir.model import Outgoing, envelope

BODY, AT_ONCE, ROUNDS = b"x" * 300, 1000, 5


async def measure(name, publish):
    await publish()
    started = time.process_time()
    for _ in range(ROUNDS):
        await publish()
    print(f"{name}: {(time.process_time() - started) / ROUNDS / AT_ONCE * 1e6:.1f} µs")


async def main(url):
    broker = RabbitBroker(parse_addresses([url]))
    async with await aio_pika.connect(url) as connection:
        channel = await connection.channel()
        queue = (await channel.declare_queue(exclusive=True)).name

        async def ours():
            made = [Outgoing(queue, BODY, envelope.json_properties(str(n))) for n in range(AT_ONCE)]
            await broker.publish("", made, mandatory=True)

        async def theirs():
            properties = {"content_type": "application/json", "delivery_mode": 2}
            made = [aio_pika.Message(BODY, message_id=str(n), **properties) for n in range(AT_ONCE)]
            await asyncio.gather(*(channel.default_exchange.publish(one, queue) for one in made))

        await measure("Ruleweir", ours)
        await measure("aio-pika", theirs)
    await broker.close()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
