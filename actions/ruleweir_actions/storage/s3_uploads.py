"""Multipart uploads, which hold a whole file out of sight until one request shows it."""

import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from ruleweir.action import Expired, NeedsAttention, Unavailable
from ruleweir_actions.storage.filesystem import Upload
from ruleweir_actions.storage.s3_client import AT_ONCE, Bucket

_PART_BYTES = 8 * 2**20
_SURELY_KEPT_SECONDS = 3600
"""Stores drop unfinished uploads: MinIO after a day by default, and AWS after a day or more."""
_OWNER = "ruleweir-run"


def parts(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """The same bytes in at least one part. All but the last have one size, as some stores ask."""
    held = bytearray()
    for piece in pieces:
        held += piece
        while len(held) > _PART_BYTES:
            yield bytes(held[:_PART_BYTES])
            del held[:_PART_BYTES]
    yield bytes(held)


class S3Uploads:
    def __init__(self, bucket: Bucket) -> None:
        self._bucket = bucket

    def begin(self, name: str, pieces: Iterable[bytes], owner: str) -> Upload:
        key, began = self._bucket.key(name), int(time.time())
        made = self._bucket.call("create_multipart_upload", Key=key, Metadata={_OWNER: owner})
        upload = Upload(name, made["UploadId"], [], began, has_twin=made["Repeated"])
        try:
            for number, part in enumerate(parts(pieces), 1):
                sent = self._bucket.call(
                    "upload_part", Key=key, UploadId=upload.id, PartNumber=number, Body=part
                )
                upload.parts.append(sent["ETag"])
        except Exception:
            with suppress(Unavailable, NeedsAttention):
                self.abort(upload)
            raise
        return upload

    def complete(self, uploads: list[Upload], owner: str, *, sweep: bool) -> None:
        def one(upload: Upload) -> None:
            self._complete(upload, owner)
            if sweep or upload.has_twin:
                # The file is there, so a missing permission to tidy up must not fail its run.
                with suppress(NeedsAttention):
                    self.abort_all(upload.name)

        with ThreadPoolExecutor(AT_ONCE, "s3") as pool:
            list(pool.map(one, uploads))

    def abort(self, upload: Upload) -> None:
        self._abort(self._bucket.key(upload.name), upload.id)

    def abort_all(self, name: str) -> None:
        # MinIO lists uploads only by their whole name.
        key = self._bucket.key(name)
        while True:
            listed = self._bucket.call("list_multipart_uploads", Prefix=key)
            found = [one for one in listed.get("Uploads", ()) if one["Key"] == key]
            for one in found:
                self._abort(key, one["UploadId"])
            if not (found and listed.get("IsTruncated")):
                return

    def _complete(self, upload: Upload, owner: str) -> None:
        key = self._bucket.key(upload.name)
        listed = [{"PartNumber": n, "ETag": tag} for n, tag in enumerate(upload.parts, 1)]
        try:
            self._bucket.create(
                "complete_multipart_upload",
                Key=key,
                UploadId=upload.id,
                MultipartUpload={"Parts": listed},
            )
        except FileNotFoundError:
            # A recent upload that is gone was completed, even if a reader has moved the file.
            if time.time() - upload.began > _SURELY_KEPT_SECONDS and not self._bucket.head(key):
                raise Expired(f"the store has dropped the upload of {upload.name}") from None
        except FileExistsError:
            self._give_way(upload, owner)

    def _give_way(self, upload: Upload, owner: str) -> None:
        """The name holds the run's id, so the file there is almost surely this batch's."""
        key = self._bucket.key(upload.name)
        there = (self._bucket.head(key) or {}).get("Metadata", {})
        if owner and owner in (text for name, text in there.items() if name.lower() == _OWNER):
            self.abort(upload)
            return
        # A rewritten file has lost that mark, but its upload is gone.
        with suppress(FileNotFoundError):
            self._bucket.find_upload(key, upload.id)
            raise NeedsAttention(
                f"s3://{self._bucket.name}/{key} is another writer's. Move it away, and retry."
            )

    def _abort(self, key: str, upload_id: str) -> None:
        with suppress(FileNotFoundError):
            self._bucket.call("abort_multipart_upload", Key=key, UploadId=upload_id)
