"""The engine as users run it: a process, a rules directory and the command line."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx

from ruleweir import Client
from ruleweir.adapters.state import StateDirectory
from ruleweir.errors import NotFound, RuleweirError
from ruleweir.model import LetterQuery
from ruleweir.service import open_service
from tests.support.ports import free_port
from tests.support.waiting import until

RULEWEIR = str(Path(sys.executable).with_name("ruleweir"))


def cli(*arguments, command=(RULEWEIR,), **options):
    done = subprocess.run(
        [*command, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


class EngineProcess:
    def __init__(self, directory, broker):
        self.rules, self.state = Path(directory, "rules"), Path(directory, "state")
        self.rules.mkdir(exist_ok=True)
        self.log_file = Path(directory, "engine.log")
        self.log_file.touch()
        self.broker, self.port = broker, free_port()
        self.command, self.options, self.environment = [RULEWEIR], [], {}
        self.process = None
        self.http = httpx.Client(
            base_url=f"http://127.0.0.1:{self.port}", trust_env=False, timeout=30
        )

    def put(self, rule, file=None):
        path = self.rules / (file or f"{rule['RuleName']}.json")
        draft = self.rules.with_name("rule.draft")  # The engine must not see half a file.
        draft.write_text(json.dumps(rule))
        draft.replace(path)
        return path

    def launch(self):
        command = [*self.command, "run", self.rules, "--broker", self.broker, "--state", self.state]
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen(
                [
                    *command,
                    "--listen",
                    f"127.0.0.1:{self.port}",
                    "--log-format",
                    "json",
                    *self.options,
                ],
                env=os.environ | self.environment,
                cwd=self.rules.parent,
                stdout=log,
                stderr=log,
            )

    def start(self, *, ready=True):
        self.launch()
        self.until(lambda: self.answers("/readyz" if ready else "/healthz") == 200, 60)
        return self

    def answers(self, path):
        assert self.process.poll() is None, self.log
        assert not any("traceback" in one for one in self.events("process.failed")), self.log[
            -3000:
        ]
        with suppress(httpx.TransportError):
            return self.http.get(path).status_code

    def is_up(self):
        with suppress(httpx.TransportError):
            return self.http.get("/healthz", timeout=5).is_success

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0, self.log

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()
            until(lambda: not StateDirectory(self.state).engine_is_up(), every=0.01)

    def close(self):
        self.kill()
        self.http.close()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def token(self):
        return (self.state / "token").read_text().strip()

    def client(self, token=None):
        return Client(self.url, token, state=self.state)

    def cli(self, *arguments):
        return cli(
            *arguments,
            "--state",
            self.state,
            command=self.command,
            env=os.environ | self.environment,
        )

    @property
    def log(self):
        return self.log_file.read_text()

    def events(self, name):
        lines = (line for line in self.log.splitlines(keepends=True) if name in line)
        entries = (json.loads(line) for line in lines if line.endswith("}\n"))
        return [entry for entry in entries if entry["event"] == name]

    def until(self, condition, seconds=30, every=0.05):
        return until(
            condition, seconds, every, say=lambda: f"{self.statuses()}\n{self.log[-4000:]}"
        )

    def statuses(self):
        with suppress(RuleweirError), open_service(self.state) as service:
            return service.statuses()

    def books(self, name):
        """The rule's status, which must add up whenever it is read.

        That misses a message which no count has, so `until_settled` compares with what was sent.
        """
        with suppress(NotFound), open_service(self.state) as service:
            s = service.status(name)
            assert s.received == s.done + s.filtered + s.duplicates + s.dead_letters + s.pending
            return s

    def history(self, name):
        with open_service(self.state) as service:
            return service.store.history(name.casefold(), 1000)[::-1]

    def run(self, run_id):
        with open_service(self.state) as service:
            return service.store.run(run_id)

    def dead_letters(self, name):
        with open_service(self.state) as service:
            return list(service.store.dead_letters(LetterQuery(name.casefold()), 1000).values())

    def until_books(self, name, /, seconds=30, **expected):
        def reached():
            books = self.books(name)
            return books and all(getattr(books, k) == v for k, v in expected.items()) and books

        return self.until(reached, seconds)

    def until_settled(self, name, sent, seconds=30):
        """Waits until nothing is pending, and each of the `sent` messages has one outcome."""

        def settled():
            books = self.books(name)
            outcomes = books.done + books.filtered + books.dead_letters if books else 0
            return outcomes >= sent and not books.pending and books

        books = self.until(settled, seconds)
        assert books.done + books.filtered + books.dead_letters == sent, books
        assert books.received - books.duplicates == sent, books
        return books

    def until_subscribed(self, name, times=1):
        def subscribed():
            return sum(event["rule"] == name for event in self.events("intake.subscribed")) >= times

        self.until(subscribed, 60, 0.01)
