"""Finding a message's descriptor, in a `.proto` file or a descriptor set."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from google.protobuf import descriptor_pool
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.descriptor_pb2 import DescriptorProto, FileDescriptorProto, FileDescriptorSet
from google.protobuf.message import DecodeError

from ruleweir.language.rule_model import shown, suggest

_COMPILE_SECONDS = 60
_LARGEST_FILE = 16 * 2**20


def load_descriptor(path: Path, message: str, import_paths: Sequence[Path] = ()) -> Descriptor:
    """A message's descriptor, cached until its file changes. Raises ValueError, with the fix."""
    try:
        found = path.stat()
    except OSError as error:
        raise ValueError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    if found.st_size > _LARGEST_FILE:
        raise ValueError(
            f"{path} is over {_LARGEST_FILE >> 20} MiB. Check that it is the right file."
        )
    version = (found.st_ino, found.st_mtime_ns, found.st_size)
    return _load(path, message, tuple(import_paths), version)


@lru_cache(maxsize=256)
def _load(path: Path, message: str, import_paths: tuple[Path, ...], _: object) -> Descriptor:
    data = _compile(path, import_paths) if path.suffix.lower() == ".proto" else path.read_bytes()
    pool = descriptor_pool.DescriptorPool()
    try:
        files = FileDescriptorSet.FromString(data).file
        by_name, added = {file.name: file for file in files}, set()

        def add(file: FileDescriptorProto) -> None:
            if file.name not in added:
                added.add(file.name)
                for name in file.dependency:
                    add(by_name[name])
                _drop_group_extensions(file)
                pool.Add(file)

        for file in files:
            add(file)
        main = files[-1]
    except KeyError as error:
        raise ValueError(
            f"{path} lacks the import {error}. Make it with --include_imports."
        ) from None
    except (DecodeError, IndexError, TypeError):
        raise ValueError(
            f"{path} is neither a descriptor set nor named .proto. Give one of those."
        ) from None
    names = [name for file in files for name in _message_names(file.package, file.message_type)]
    if not names:
        raise ValueError(f"{path.name} declares no message. Check its text and its line endings.")
    own = [f"{main.package}.{one.name}".lstrip(".") for one in main.message_type]
    wanted = message.strip().lstrip(".")
    exact = [name for name in names if name == wanted]
    matches = (exact or [name for name in names if name.endswith(f".{wanted}")]) if wanted else own
    if len(matches) != 1:
        unknown = f"{shown(wanted)} is not one message of {path.name}."
        what = unknown if wanted else 'Add "protoMessage".'
        raise ValueError(f"{what} {suggest(wanted, matches or own or names)}")
    descriptor: Descriptor = pool.FindMessageTypeByName(matches[0])
    return descriptor


def _compile(path: Path, import_paths: tuple[Path, ...]) -> bytes:
    """Imports are looked for beside the file, then in each directory above it."""
    roots = [*import_paths, *path.absolute().parents]
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "set")
        command = [sys.executable, "-P", "-m", "grpc_tools.protoc", "--include_imports"]
        command += [f"--descriptor_set_out={output}", *(f"--proto_path={root}" for root in roots)]
        try:
            done = subprocess.run(
                [*command, str(path.absolute())], capture_output=True, timeout=_COMPILE_SECONDS
            )
        except subprocess.TimeoutExpired:
            raise ValueError(
                f"{path} did not compile in {_COMPILE_SECONDS} s. Check its imports."
            ) from None
        if done.returncode:
            said = done.stderr.decode(errors="replace").splitlines()
            lines = [line for line in said if "arning" not in line]
            raise ValueError(f"it does not compile: {' '.join(lines[:3])}")
        return output.read_bytes()


def _message_names(prefix: str, messages: Sequence[DescriptorProto]) -> Iterator[str]:
    for message in messages:
        name = f"{prefix}.{message.name}".lstrip(".")
        yield name
        yield from _message_names(name, message.nested_type)


def _drop_group_extensions(holder: FileDescriptorProto | DescriptorProto) -> None:
    """Remove the extensions that cannot be columns, so that they are kept as unknown fields."""
    for one in [one for one in holder.extension if one.type == one.TYPE_GROUP]:
        holder.extension.remove(one)
    for inner in holder.nested_type if isinstance(holder, DescriptorProto) else holder.message_type:
        _drop_group_extensions(inner)


def fields_of(descriptor: Descriptor) -> list[FieldDescriptor]:
    """A message's fields, and then the extensions that are known for it."""
    pool = descriptor.file.pool
    extensions = pool.FindAllExtensions(descriptor) if descriptor.extension_ranges else []
    return [*descriptor.fields, *sorted(extensions, key=lambda field: field.number)]
