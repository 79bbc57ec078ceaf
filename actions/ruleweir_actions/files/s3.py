"""`s3://`. Credentials come from the AWS SDK's usual places, so none is ever in a rule."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from pyarrow import fs

from ruleweir.action import NeedsAttention, Unavailable
from ruleweir_actions.files.filesystem import Attributes, Entry
from ruleweir_actions.files.location import Location
from ruleweir_actions.files.settings import FileSettings

_REFUSALS = (
    "ACCESS_DENIED",
    "NO_SUCH_BUCKET",
    "INVALID_ACCESS_KEY",
    "SIGNATURE_DOES_NOT_MATCH",
    "PermanentRedirect",
)


class S3Files:
    """A rename is a copy and a delete. Names hold the run's id, so a repeated copy does no harm."""

    ahead = 15
    renames_atomically = False

    def __init__(self, location: Location, settings: FileSettings) -> None:
        self._location = location
        seconds = settings.io_timeout / 1000
        self._store = fs.S3FileSystem(
            endpoint_override=settings.s3_endpoint or None,
            region=settings.s3_region or None,
            request_timeout=math.ceil(seconds),
            connect_timeout=seconds,
            retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=1),
            background_writes=False,
            allow_delayed_open=True,
            tls_ca_file_path=settings.ca_file and str(settings.ca_file),
        )

    def write(self, name: str, pieces: Iterable[bytes]) -> None:
        with (
            self._translated(),
            self._store.open_output_stream(self._key(name), compression=None) as stream,
        ):
            for piece in pieces:
                stream.write(piece)

    def touch(self, name: str) -> None:
        self.write(name, [])

    def read(self, name: str, offset: int, length: int) -> bytes:
        with self._translated(), self._store.open_input_file(self._key(name)) as file:
            return bytes(file.read_at(length, offset))

    def size(self, name: str) -> int | None:
        with self._translated():
            found = self._store.get_file_info(self._key(name))
        return None if found.type == fs.FileType.NotFound else found.size or 0

    def rename(self, name: str, new_name: str) -> bool:
        if self.size(name) is None:
            return False
        self.replace(name, new_name)
        return True

    def replace(self, name: str, new_name: str) -> None:
        with self._translated():
            self._store.copy_file(self._key(name), self._key(new_name))
        self.delete(name)

    def attributes(self, name: str) -> Attributes | None:
        return None  # An object has no mode, and its time cannot be set.

    def set_attributes(self, name: str, attributes: Attributes) -> None:
        pass

    def entries(self, directory: str = "", prefix: str = "") -> list[Entry]:
        with self._translated():
            found = self._store.get_file_info(
                fs.FileSelector(self._key(directory), allow_not_found=True)
            )
        return [
            Entry.within(directory, one.base_name, one.size or 0, not one.is_file)
            for one in found
            if one.base_name.startswith(prefix)
        ]

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError), self._translated():
            self._store.delete_file(self._key(name))

    def remove_directory(self, name: str) -> bool:
        return False  # The only call for it deletes whatever is inside, such as a late file.

    def close(self) -> None:
        pass

    def _key(self, name: str) -> str:
        return f"{self._location.authority}{self._location.of(name)}".rstrip("/")

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise
        except OSError as error:
            text = f"{self._location.url()}: {str(error).rstrip('.')}"
            if any(word in text for word in _REFUSALS):
                raise NeedsAttention(
                    f"{text}. Check the bucket, its region and the credentials."
                ) from error
            raise Unavailable(text) from error
