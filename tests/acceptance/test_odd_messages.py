"""Whatever a message holds, it is done or a dead letter: it parks no batch, and stops no engine."""

import gzip
import struct

import pika

from tests.support.rules import parquet

VALUES = [
    *(b"5", b"-0.0", b"true", b"null", b'""', b'"-x"', b'"a\\u0000\\u2028b"', b'"\\ud800"'),
    *(b"[]", b'["a",null,[1]]', b'{"":{"\\ud800":1}}', b'"%s"' % (b"x" * 70_000)),
    *(b"1e999", b"[1e999]", b"1e-999", b"1e" + b"9" * 20, b"9" * 30, b"9" * 5000),
    *(b"[" * levels + b"]" * levels for levels in (200, 480, 5000)),
]
BODIES = [
    *(b'{"v":%s}' % value for value in VALUES),
    *(b"", b"7", b"\xff\xfe", b'\xef\xbb\xbf{"v":1}', gzip.compress(b'{"v":7}'), b"\x1f\x8b\x00"),
]
KEYS = [b"", b"\x00", b"a" * 255, b"\xff" * 255]


def sized(data):
    return struct.pack(">I", len(data)) + data


def nested(levels):
    return b"A" + sized(nested(levels - 1)) if levels else b"V"


HEADERS = [
    *(b"S" + sized(b"\xff\x00\r\n"), b"x" + sized(b"\xff"), b"F" + sized(b"\x01\xffV")),
    *(b"D\xff\xff\xff\xff\xff", b"T" + bytes(8), b"T" + b"\xff" * 8, nested(400)),
]


class Properties(pika.BasicProperties):
    """The content encoding gzip, and the header `v` exactly as it is given."""

    def __init__(self, value=b"t\x01"):
        super().__init__()
        self.value = value

    def encode(self):
        return [b"\x60\x00\x04gzip" + sized(b"\x01v" + self.value)]


def action(kind, **parameters):
    return {"type": f"{kind}Action", "parameter": parameters, "retries": 0}


def test_every_message_is_settled(engine, rabbit, name, out, web, smtp, mosquitto, postgres):
    postgres.sql(f'CREATE TABLE "{name}" (v jsonb)')
    with rabbit.channel() as channel:
        channel.exchange_declare(f"{name}-out", "fanout")
        channel.queue_declare(name)
        channel.queue_bind(name, f"{name}-out")
    mail = {"url": f"smtp://localhost:{smtp.port}", "from": "a@localhost", "to": "b@localhost"}
    actions = [
        action("Publish", exchange=f"{name}-out"),
        action("Sql", url=postgres.url, table=name),
        action("Summary", by="v"),
        action("Summary", mean="v"),
        parquet(out / "meta", metadata=["routingKey", "headers"]),
        parquet(out / "timed", partitionBy={"time": "v", "unit": "day"}),
    ]
    rules = [{"RoutingLogic": "ConsistentHashing", "Key": "v", "noOfInstance": 2}]
    for at, path in enumerate(["body.v", "headers.v", "routingKey"]):
        value = f"{{{path}}}"
        actions += [
            action("Http", url=f"{web.url}/{value}", headers={"X-V": value}, body=value),
            action("Email", **mail, subject=value, limit=1),
            action("Mqtt", url=f"mqtt://localhost:{mosquitto.port}", topic=f"open/{value}"),
            action("Command", command=["echo", value]),
            parquet(out / str(at)) | {"select": {"v": path}},
        ]
        rules += [
            {"when": f"abs({path}) > `1` || to_string({path}) == 'x'"},
            {"schedule": {"trigger": "absence", "for": "1s", "key": path}},
        ]
    rules += [{"actions": [one]} for one in actions]
    usual = {
        "input": {"type": "Fanout", "exchange": name, "queueType": "classic"},
        "actions": [action("Http", url=web.url)],
    }
    names = [f"{name}-{at}" for at in range(len(rules))]
    engine.put(
        [usual | one | {"RuleName": n} for n, one in zip(names, rules, strict=True)], "a.json"
    )
    engine.start()
    messages = [(b"k", body, Properties()) for body in BODIES]
    messages += [(key, b'{"v":1}', Properties()) for key in KEYS]
    messages += [(b"k", b'{"v":1}', Properties(value)) for value in HEADERS]
    with rabbit.channel() as channel:
        channel.confirm_delivery()
        for message in messages:
            channel.basic_publish(name, *message)

    for one, made in zip(names, rules, strict=True):
        books = engine.until_settled(one, len(messages), 120)
        assert books.received == len(messages)
        if "schedule" in made:
            engine.until(lambda one=one: "COMPLETED" in [r.status for r in engine.history(one)], 60)
        with engine.client() as client:
            assert len(client.dead_letters(one, whole=True, limit=99).items) == books.dead_letters
    assert not engine.events("run.failed")
