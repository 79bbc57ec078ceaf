"""Requests to one S3 bucket, which are repeated with backoff after a transient error."""

import os
import random
import threading
import time
from base64 import b64encode
from contextlib import suppress
from hashlib import md5
from typing import Any

import botocore.session
from botocore import exceptions
from botocore.config import Config

from ruleweir.action import NeedsAttention, Unavailable
from ruleweir_actions.storage.location import Location
from ruleweir_actions.storage.settings import FileSettings

AT_ONCE = 16
"""How many requests are worth making side by side."""

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 5.0
_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)
_TRANSIENT_CODES = ("RequestTimeout", "OperationAborted", "ConditionalRequestConflict", "BadDigest")
_BROKEN_OFF = (
    exceptions.ConnectionClosedError,
    exceptions.IncompleteReadError,
    exceptions.ResponseStreamingError,
)
_MISSING = ("404", "NoSuchKey", "NoSuchUpload")
_EXPIRED_CREDENTIALS = ("ExpiredToken", "TokenRefreshRequired")


class Refusal(NeedsAttention):
    """The store understood a request and would not carry it out."""

    def __init__(self, text: str, code: str) -> None:
        super().__init__(text)
        self.code = code


class Bucket:
    """One bucket. What is missing raises FileNotFoundError, and a taken name FileExistsError."""

    def __init__(self, location: Location, settings: FileSettings) -> None:
        self.name = location.authority
        self._location = location
        self._settings = settings
        self._seconds = settings.io_timeout / 1000
        self._lock = threading.Lock()
        self._client: Any = None
        self._has_conditions = True

    def key(self, name: str) -> str:
        return self._location.of(name).strip("/")

    def call(self, operation: str, **given: Any) -> dict[str, Any]:
        """The answer, with its `Body` read, and with `Repeated` set if it took several tries."""
        if "Body" in given:
            digest = md5(given["Body"], usedforsecurity=False).digest()
            given["ContentMD5"] = b64encode(digest).decode()
        deadline, pause = time.monotonic() + self._seconds, _FIRST_PAUSE
        repeated = False
        while True:
            try:
                answer = getattr(self._connected(), operation)(Bucket=self.name, **given)
                if "Body" in answer:
                    answer["Body"] = answer["Body"].read()
                return {**answer, "Repeated": repeated}
            except (exceptions.ClientError, exceptions.BotoCoreError) as error:
                if not _is_transient(error) or time.monotonic() + pause > deadline:
                    raise self._translated(error) from error
            if "MultipartUpload" in given:
                # The upload may have ended all the same, and not every store then says so.
                with suppress(Refusal):
                    self.find_upload(given["Key"], given["UploadId"])
            time.sleep(random.uniform(pause / 2, pause))
            pause, repeated = min(2 * pause, _LONGEST_PAUSE), True

    def create(self, operation: str, **given: Any) -> None:
        """Make an object unless its name is taken."""
        if self._has_conditions:
            try:
                self.call(operation, IfNoneMatch="*", **given)
                return
            except Refusal as refusal:
                if refusal.code != "NotImplemented":
                    raise
                self._has_conditions = False
        if self.head(given["Key"]):
            raise FileExistsError(given["Key"])
        self.call(operation, **given)

    def head(self, key: str) -> dict[str, Any] | None:
        try:
            return self.call("head_object", Key=key)
        except FileNotFoundError:
            return None

    def find_upload(self, key: str, upload_id: str) -> None:
        """Raises FileNotFoundError if it was completed or dropped."""
        self.call("list_parts", Key=key, UploadId=upload_id, MaxParts=1)

    def close(self) -> None:
        if self._client:
            self._client.close()

    def _connected(self) -> Any:
        """The client is made on first use, since finding credentials can take a while."""
        with self._lock:
            self._client = self._client or _new_client(self._settings, self._seconds)
            return self._client

    def _translated(self, error: Any) -> Exception:
        text = f"{self._location.url()}: {str(error).rstrip('.')}"
        advice = f"{text}. Check the bucket, its region and the credentials."
        is_answer = isinstance(error, exceptions.ClientError)
        code = error.response["Error"].get("Code", "") if is_answer else ""
        if code in _MISSING:
            return FileNotFoundError(text)
        if code == "PreconditionFailed":
            return FileExistsError(text)
        if code in _EXPIRED_CREDENTIALS or isinstance(error, exceptions.NoCredentialsError):
            self._client = None  # The next one looks for credentials again.
            return Unavailable(advice)
        if is_answer:
            return Unavailable(text) if _is_transient(error) else Refusal(advice, code)
        if isinstance(error, exceptions.ParamValidationError | exceptions.ProfileNotFound):
            return NeedsAttention(advice)
        return Unavailable(text)


def _is_transient(error: Exception) -> bool:
    """Whether the same request may well succeed in a moment."""
    if not isinstance(error, exceptions.ClientError):
        return isinstance(error, _BROKEN_OFF)
    return (
        error.response["ResponseMetadata"].get("HTTPStatusCode") in _TRANSIENT_STATUSES
        or error.response["Error"].get("Code") in _TRANSIENT_CODES
    )


def _new_client(settings: FileSettings, seconds: float) -> Any:
    config = Config(
        connect_timeout=seconds,
        read_timeout=seconds,
        # Its own retries go by a count, so they could not keep to `ioTimeout`.
        retries={"total_max_attempts": 1, "mode": "standard"},
        max_pool_connections=2 * AT_ONCE,
        # Many stores other than AWS refuse the newer checksums. All of them check an MD5.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    endpoint = settings.s3_endpoint
    try:
        return botocore.session.Session().create_client(
            "s3",
            region_name=settings.s3_region or os.environ.get("AWS_REGION") or None,
            endpoint_url=f"https://{endpoint}"
            if endpoint and "://" not in endpoint
            else endpoint or None,
            verify=settings.ca_file and str(settings.ca_file),
            config=config,
        )
    except ValueError as error:
        raise NeedsAttention(f'{error}. Check "s3Endpoint" and "s3Region".') from error
