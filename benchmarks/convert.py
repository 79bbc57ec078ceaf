"""CPU time from bytes to Arrow or a file: protobuf, dirty JSON, and messages of each shape."""

import argparse
import random
import statistics
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime

import pyarrow as pa
from google.protobuf import json_format, message_factory

from benchmarks.fill_queue import PROTO, messages, protobuf_encoder
from ruleweir.records.protobuf.descriptors import load_descriptor
from ruleweir.records.protobuf.reader import ProtobufReader
from ruleweir_actions.parquet.action import ParquetAction
from tests.support.actions import Bodies, MemoryState, context

CHUNK_BYTES = 4 * 2**20


def microseconds(work, batches):
    """For each message: the median over the batches, after one to warm up."""
    times = []
    for batch in batches:
        began = time.process_time()
        work(batch)
        times.append((time.process_time() - began) / len(batch))
    return statistics.median(times[1:]) * 1e6


def protobuf(batches):
    descriptor = load_descriptor(PROTO, "")
    reader, parse = (
        ProtobufReader(descriptor),
        message_factory.GetMessageClass(descriptor).FromString,
    )
    batches = [list(map(protobuf_encoder(), batch)) for batch in batches]
    theirs = microseconds(
        lambda batch: pa.Table.from_pylist(
            [json_format.MessageToDict(parse(one)) for one in batch]
        ),
        batches,
    )
    ours = microseconds(lambda batch: reader.read(batch, {}, keep_unknown=True), batches)
    print(
        f"| protobuf to Arrow | {ours:.2f} | {theirs / ours:.1f}x MessageToDict with from_pylist |"
    )


def to_files(batches, **parameters):
    def write(batch):
        step = CHUNK_BYTES // len(batch[0]) + 1
        chunks = [batch[at : at + step] for at in range(0, len(batch), step)]
        action.run(context(state, logical_time=datetime.now(UTC)), Bodies(*chunks))

    state = MemoryState()
    with (
        tempfile.TemporaryDirectory() as out,
        closing(ParquetAction(ParquetAction.Settings(url=out, **parameters))) as action,
    ):
        return microseconds(write, batches)


def shapes(size, draw):
    for label, length, shape, parameters in [
        ("100 fields", 300, "wide", {}),
        ("4 kB", 4096, "nested", {}),
        ("8 partitions", 300, "nested", {"partitionBy": "country"}),
    ]:
        bodies = [body for _, body in messages(size, length, shape, draw.randrange(10**6))]
        print(f"| JSON to a GZIP file, {label} | {to_files([bodies] * 6, **parameters):.2f} | |")


def dirty(batches, draw):
    spoilers = {
        "clean": lambda body: body,
        "1% bad": lambda body: body[:-9],
        "1% drifting": lambda body: body.replace(b'"seq":', b'"seq":"n/a","seq2":'),
    }
    clean = None
    for label, spoil in spoilers.items():
        spoilt = [
            [spoil(body) if draw.random() < 0.01 else body for body in batch] for batch in batches
        ]
        cost = to_files([batches[0], *spoilt])
        clean = clean or cost
        print(f"| JSON to a GZIP file, {label} | {cost:.2f} | {clean / cost:.0%} of clean speed |")


def main(arguments):
    parser = argparse.ArgumentParser("python -m benchmarks convert", description=__doc__)
    parser.add_argument("--windows", type=int, nargs="+", default=[1000, 10_000])
    for size in parser.parse_args(arguments).windows:
        draw = random.Random()
        bodies = [body for _, body in messages(100_000, 300, "nested", draw.randrange(10**6))]
        batches = [bodies[start : start + size] for start in range(0, len(bodies), size)]
        print(f"| batches of {size:,} | CPU µs/message | ratio |\n| --- | --: | --- |")
        protobuf(batches)
        dirty(batches, draw)
        shapes(size, draw)
        print()
