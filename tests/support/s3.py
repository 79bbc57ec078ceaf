"""An S3 endpoint on loopback: moto, unless the tests are given a real server."""

import subprocess
import sys
import threading
from contextlib import closing, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import boto3
import botocore.exceptions

from tests.support.ports import free_port
from tests.support.waiting import until


class S3:
    def __init__(self, endpoint):
        self.process, self.endpoint = None, endpoint or f"http://127.0.0.1:{(port := free_port())}"
        if not endpoint:
            command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
            self.process = subprocess.Popen(
                command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            )
        self.client = boto3.client("s3", endpoint_url=self.endpoint)

    def __enter__(self):
        def has_bucket():
            with suppress(botocore.exceptions.EndpointConnectionError):
                names = [one["Name"] for one in self.client.list_buckets()["Buckets"]]
                return "tests" in names or self.client.create_bucket(Bucket="tests")

        until(has_bucket, 60)
        return self

    def __exit__(self, *_):
        self.client.close()
        if self.process:
            self.process.kill()
            self.process.wait()

    def fetch(self, prefix, copy, bucket="tests"):
        copy.mkdir()
        for one in self.client.list_objects_v2(Bucket=bucket, Prefix=f"{prefix}/").get(
            "Contents", ()
        ):
            if not one["Key"].endswith("/"):
                path = copy / one["Key"].removeprefix(f"{prefix}/")
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(
                    self.client.get_object(Bucket=bucket, Key=one["Key"])["Body"].read()
                )
        return copy

    def unfinished(self, key, bucket="tests"):
        """The ids of the uploads to that key that were neither completed nor dropped."""
        listed = self.client.list_multipart_uploads(Bucket=bucket, Prefix=key)
        return [one["UploadId"] for one in listed.get("Uploads", ())]


class Front(ThreadingHTTPServer):
    """A relay before an S3 server, which notes each request and may answer it with an error."""

    request_queue_size = 64

    def __init__(self, endpoint):
        super().__init__(("127.0.0.1", free_port()), _Relay)
        self.behind = endpoint.removeprefix("http://")
        self.endpoint = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.fault = lambda method, headers: None
        """Gives a status and an error code, or None to let the request through."""
        self.forwards_anyway = False
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, self.path))
        fault = self.server.fault(self.command, self.headers)
        if not fault or self.server.forwards_anyway:
            status, headers, body = self.forward(body)
        if fault:
            status, body = fault[0], f"<Error><Code>{fault[1]}</Code></Error>".encode()
            headers = {"content-length": len(body)}
        self.send_response_only(status)
        for header in ({"content-length": len(body)} | headers).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def forward(self, body):
        with closing(HTTPConnection(self.server.behind)) as behind:
            sent = {name: text for name, text in self.headers.items() if name != "Expect"}
            behind.request(self.command, self.path, body, sent)
            answer = behind.getresponse()
            headers = {name.lower(): text for name, text in answer.getheaders()}
            headers.pop("transfer-encoding", None)
            return answer.status, headers, answer.read()
