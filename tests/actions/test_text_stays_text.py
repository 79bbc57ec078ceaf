"""What a message says never becomes SQL, a header, a path, a recipient or a command."""

import json
import sys
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from ruleweir.testing import run_action, run_rule
from tests.support.rules import rule
from tests.support.waiting import until

NASTY = [
    "'); DROP TABLE t; --",
    'say "hi" \\',
    "one\r\nBcc: other@localhost\r\nX-Added: 1\r\n\r\n.\r\nbody",
    "../../etc/passwd",
    "$(touch pwned) `touch pwned` ; touch pwned",
    "{rule} {{run}} {0} %s %(v)s :v ${env:HOME}",
    "a&b=c#d?e/+ é",
    "=?utf-8?q?x=0D=0ABcc:_other@localhost?=",
]
MESSAGES = [{"v": text} for text in NASTY]


def test_in_sql(postgres, name):
    postgres.sql(f'CREATE TABLE "{name}; --" (id serial, v text, "a%b:c" text)')
    odd_keys = [{"v) VALUES (1); --": "x"}, {"a%b:c": "fine"}]
    result = run_action(
        "SqlAction", {"url": postgres.url, "table": f"{name}; --"}, MESSAGES + odd_keys
    )
    assert postgres.sql(f'SELECT v FROM "{name}; --" ORDER BY id') == [
        (text,) for text in [*NASTY, None]
    ]
    assert list(result.rejected) == [len(NASTY)]


def test_in_urls_headers_and_bodies(web):
    parameters = {"url": web.url + "/a/{body.v}/z?q={body.v}", "headers": {"X-Note": "<{body.v}>"}}
    parameters["body"] = '{"whole": {body.v}, "part": "<{body.v}>"}'
    result = run_action("HttpAction", parameters, [*MESSAGES, {"v": ".."}, {}])
    assert list(result.rejected) == [len(NASTY), len(NASTY) + 1]
    for text, request in zip(NASTY, web.requests, strict=True):
        url = urlsplit(request.path)
        assert (list(map(unquote, url.path.split("/"))), parse_qs(url.query)) == (
            ["", "a", text, "z"],
            {"q": [text]},
        )
        assert json.loads(request.body) == {"whole": text, "part": f"<{text}>"}
        assert request.headers["X-Note"].encode("latin-1").decode().split() == f"<{text}>".split()
        assert "X-Added" not in request.headers


def test_in_mail(smtp):
    parameters = {
        "url": f"smtp://localhost:{smtp.port}",
        "from": "a@localhost",
        "to": "b@localhost",
    }
    run_action("EmailAction", parameters | {"subject": "{body.v}", "body": "{body.v}"}, MESSAGES)
    for text, mail in zip(NASTY, smtp.mails, strict=True):
        assert (mail.recipients, mail["Bcc"], mail["X-Added"]) == (["b@localhost"], None, None)
        assert "".join(mail["Subject"].split()) == "".join(text.split())
        assert mail.get_content().splitlines() == text.splitlines()


def test_in_commands(tmp_path):
    script = (
        "import json, os, sys; "
        "print(json.dumps([sys.argv[1:], os.environ['V']]), file=open('got', 'a'))"
    )
    parameters = {
        "command": [sys.executable, "-c", script, "{body.v}", "--v={body.v}"],
        "env": {"V": "{body.v}"},
    }
    result = run_action(
        "CommandAction",
        parameters | {"directory": str(tmp_path)},
        [*MESSAGES, {"v": "--delete"}, {"v": "\0"}],
    )
    got = [json.loads(line) for line in (tmp_path / "got").read_text().splitlines()]
    assert got == [[[text, f"--v={text}"], text] for text in NASTY]
    assert (len(result.rejected), [path.name for path in tmp_path.iterdir()]) == (2, ["got"])


def test_in_mqtt_topics(mosquitto):
    run_action(
        "MqttAction",
        {"url": f"mqtt://localhost:{mosquitto.port}", "topic": "open/{body.v}/z"},
        MESSAGES,
    )
    until(lambda: len(mosquitto.messages) == len(NASTY))
    assert [list(map(unquote, one.topic.split("/"))) for one in mosquitto.messages] == [
        ["open", text, "z"] for text in NASTY
    ]


@pytest.mark.parametrize("name", [NASTY[3], NASTY[4], NASTY[5]])
def test_in_paths(out, name):
    actions = [{"type": "FileAction", "parameter": {"url": str(out / "lines")}}]
    actions.append(
        {"type": "ParquetAction", "parameter": {"url": str(out / "table"), "partitionBy": "v"}}
    )
    outcome = run_rule(rule(name, *actions, input={"type": "MQ", "MQName": "q"}), MESSAGES)
    lines, *tables = outcome.files
    assert (lines.parent, [json.loads(line) for line in lines.read_text().splitlines()]) == (
        out / "lines",
        MESSAGES,
    )
    assert {path.parent.parent for path in tables} == {out / "table"}
    assert sorted(unquote(path.parent.name) for path in tables) == sorted(
        f"v={text}" for text in NASTY
    )
