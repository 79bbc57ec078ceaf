"""Real servers for actions to write to. Each can go down and come back, and tells what it got."""

import email
import email.policy
import os
import pwd
import secrets
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import psycopg
from aiosmtpd.controller import Controller
from paho.mqtt import client as mqtt

from tests.support.ports import free_port, listens
from tests.support.waiting import until


class Web:
    def __init__(self):
        self.port, self.requests, self.replies = free_port(), [], []
        self.url = f"http://127.0.0.1:{self.port}"
        self.start()

    def start(self):
        web = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                status, headers = web.replies.pop(0) if web.replies else (200, {})
                self.status, self.at = status, time.monotonic()
                web.requests.append(self)
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()

            do_GET = do_POST

            def log_message(self, *_):
                pass

        self.server = HTTPServer(("127.0.0.1", self.port), Handler)
        threading.Thread(target=self.server.serve_forever, args=[0.02], daemon=True).start()

    def stop(self):
        self.server.shutdown()
        self.server.server_close()


class Smtp:
    def __init__(self, **options):
        self.port, self.mails, self.options, self.reply = free_port(), [], options, "250 OK"
        self.start()

    async def handle_DATA(self, server, session, envelope):
        if self.reply.startswith("250"):
            mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
            mail.recipients = envelope.rcpt_tos
            self.mails.append(mail)
        return self.reply

    def start(self):
        self.controller = Controller(
            self,
            "127.0.0.1",
            self.port,
            server_hostname="localhost",
            ready_timeout=60,
            **self.options,
        )
        self.controller.start()

    def stop(self):
        self.controller.stop()


class Daemon:
    """These servers refuse to run as root, so then they run as nobody."""

    def __init__(self):
        self.port, self.directory, self.user = free_port(), Path(tempfile.mkdtemp()), {}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(self.directory, nobody.pw_uid, nobody.pw_gid)
            self.user = {"user": nobody.pw_uid, "group": nobody.pw_gid}

    def spawn(self, *command):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(command, cwd=self.directory, **quiet, **self.user)
        return self.process

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        self.process.wait(30)

    def remove(self):
        self.stop()
        shutil.rmtree(self.directory)


class Postgres(Daemon):
    def __init__(self):
        super().__init__()
        self.bin = max(Path("/usr/lib/postgresql").glob("*/bin"))
        self.url = f"postgresql://tests@127.0.0.1:{self.port}/postgres"
        assert (
            self.spawn(
                self.bin / "initdb",
                "-D",
                "data",
                "-U",
                "tests",
                "-A",
                "trust",
                "-E",
                "UTF8",
                "--no-sync",
            ).wait()
            == 0
        )
        self.start()

    def start(self):
        self.spawn(
            self.bin / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""
        )

        def answers():
            with suppress(psycopg.OperationalError):
                return self.sql("SELECT 1")

        until(answers)

    def new_database(self):
        """In a collation that is not byte order, as most are."""
        name = f"store_{secrets.token_hex(4)}"
        self.sql(f"CREATE DATABASE {name} TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en'")
        return f"{self.url.rpartition('/')[0]}/{name}"

    def sql(self, statement, url=None):
        with psycopg.connect(url or self.url, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None


class Mosquitto(Daemon):
    """A lasting session keeps what is published while the subscriber is away."""

    def __init__(self, *more):
        super().__init__()
        settings = [
            f"listener {self.port} 127.0.0.1",
            *more,
            "allow_anonymous true",
            "persistence true",
            "max_queued_messages 0",
            "acl_file acl",
        ]
        (self.directory / "conf").write_text("\n".join(settings) + "\n")
        (self.directory / "acl").write_text("topic readwrite open/#\n")
        self.messages = []
        self.start()

    def start(self):
        self.spawn("/usr/sbin/mosquitto", "-c", "conf")
        until(lambda: listens(self.port))
        subscribed = threading.Event()
        self.client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, "tests", clean_session=False)
        self.client.on_message = lambda _, __, message: self.messages.append(message)
        self.client.on_subscribe = lambda *_: subscribed.set()
        self.client.connect("127.0.0.1", self.port)
        self.client.subscribe("open/#", 1)
        # Paho's own thread can end halfway through the call that stops it, which then fails.
        self._stopping, self._thread = (
            threading.Event(),
            threading.Thread(target=self._listen, daemon=True),
        )
        self._thread.start()
        assert subscribed.wait(60)

    def _listen(self):
        while not self._stopping.is_set():
            if self.client.loop(0.02):
                self._stopping.wait(0.02)

    def stop(self):
        self._stopping.set()
        self._thread.join()
        self.client.disconnect()
        self.client.__del__()
        super().stop()
