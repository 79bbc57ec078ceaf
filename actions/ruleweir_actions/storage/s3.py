"""`s3://`. Credentials come from the AWS SDK's usual places, so none is ever in a rule."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from typing import Any

from ruleweir_actions.storage.filesystem import Attributes, Entry
from ruleweir_actions.storage.location import Location
from ruleweir_actions.storage.s3_client import AT_ONCE, Bucket, Refusal
from ruleweir_actions.storage.s3_uploads import S3Uploads, parts
from ruleweir_actions.storage.settings import FileSettings

_COMPARED_BYTES = 64 * 1024


class S3Files:
    """The objects below one prefix. A rename is a copy and a delete, so batches use `uploads`."""

    ahead = AT_ONCE - 1
    renames_atomically = False

    def __init__(self, location: Location, settings: FileSettings) -> None:
        self._bucket = Bucket(location, settings)
        self.uploads = S3Uploads(self._bucket)

    def write(self, name: str, pieces: Iterable[bytes]) -> int | None:
        rest = parts(pieces)
        first, second = next(rest), next(rest, None)
        if second is None:
            self._bucket.call("put_object", Key=self._bucket.key(name), Body=first)
            return len(first)
        upload = self.uploads.begin(name, chain([first, second], rest), "")
        self.uploads.complete([upload], "", sweep=False)
        return None

    def create(self, name: str, data: bytes) -> bool:
        # A store that lacks this condition refuses the request, as a look beforehand could race.
        with suppress(FileExistsError):
            self._bucket.call("put_object", Key=self._bucket.key(name), Body=data, IfNoneMatch="*")
            return True
        return False

    def touch(self, name: str) -> None:
        with suppress(FileExistsError):
            self._bucket.create("put_object", Key=self._bucket.key(name), Body=b"")

    def read(self, name: str, offset: int, length: int) -> bytes:
        if length <= 0:
            return b""
        key, span = self._bucket.key(name), f"bytes={offset}-{offset + length - 1}"
        try:
            return bytes(self._bucket.call("get_object", Key=key, Range=span)["Body"])
        except Refusal as refusal:
            if refusal.code != "InvalidRange":
                raise
            return b""

    def size(self, name: str) -> int | None:
        if (key := self._bucket.key(name)) and (found := self._bucket.head(key)):
            return int(found["ContentLength"])
        inside = self._bucket.call("list_objects_v2", Prefix=self._inside(name), MaxKeys=1)
        return 0 if inside.get("Contents") or not key else None

    def rename(self, name: str, new_name: str) -> bool:
        if not (source := self._bucket.head(self._bucket.key(name))):
            return False
        if not (taken := self._bucket.head(self._bucket.key(new_name))):
            self._copy(name, new_name)
        elif self._tail(name, source) != self._tail(new_name, taken):
            return False
        # An equal file is the copy of a rename that was cut short.
        self._erase(name, source.get("VersionId"))
        return True

    def replace(self, name: str, new_name: str) -> None:
        source = self._bucket.call("head_object", Key=self._bucket.key(name))
        self._copy(name, new_name)
        self._erase(name, source.get("VersionId"))

    def attributes(self, name: str) -> Attributes | None:
        return None

    def set_attributes(self, name: str, attributes: Attributes) -> None:
        pass

    def entries(self, directory: str = "", prefix: str = "") -> list[Entry]:
        inside, entries = self._inside(directory), []
        query = {"Prefix": inside + prefix, "Delimiter": "/"}
        while True:
            page = self._bucket.call("list_objects_v2", **query)
            found = [(one["Key"], one["Size"], False) for one in page.get("Contents", ())]
            found += [(one["Prefix"][:-1], 0, True) for one in page.get("CommonPrefixes", ())]
            entries += [
                Entry.within(directory, key.removeprefix(inside), size, is_directory)
                for key, size, is_directory in found
                if key != inside  # Some tools mark a directory with an empty object.
            ]
            if not page.get("IsTruncated"):
                return entries
            query["ContinuationToken"] = page["NextContinuationToken"]

    def delete(self, name: str) -> None:
        # In a versioned bucket, deleting a missing object would leave a marker.
        if self._bucket.head(self._bucket.key(name)):
            self._erase(name, None)

    def remove_directory(self, name: str) -> bool:
        return False  # A prefix ends with its last object.

    def close(self) -> None:
        self._bucket.close()

    def _inside(self, directory: str) -> str:
        return f"{self._bucket.key(directory)}/".lstrip("/")

    def _tail(self, name: str, head: dict[str, Any]) -> tuple[int, bytes]:
        size = head["ContentLength"]
        return size, self.read(name, max(size - _COMPARED_BYTES, 0), min(size, _COMPARED_BYTES))

    def _copy(self, name: str, new_name: str) -> None:
        source = {"Bucket": self._bucket.name, "Key": self._bucket.key(name)}
        self._bucket.call("copy_object", Key=self._bucket.key(new_name), CopySource=source)

    def _erase(self, name: str, version: str | None) -> None:
        """Where that is allowed, delete the version too, which a bucket would keep as a copy."""
        key = self._bucket.key(name)
        with suppress(FileNotFoundError):
            if version:
                with suppress(Refusal):
                    self._bucket.call("delete_object", Key=key, VersionId=version)
                if not self._bucket.head(key):
                    return
            self._bucket.call("delete_object", Key=key)
