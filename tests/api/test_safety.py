"""Who may do what over HTTP."""

import json
import re
import socket
import stat

import httpx
import pytest

from ruleweir import Client
from ruleweir.adapters.memory import MemoryBroker
from ruleweir.api.server import build_app
from ruleweir.app import Settings, running
from ruleweir.errors import Denied, InvalidRule, Refused, TooWeak
from tests.support.rules import parquet, rule

OPEN = {"/healthz", "/readyz", "/metrics", "/openapi.json"}
# Anything else that is not a GET is for admins.
WEAKER = {
    "/api/v1/reports": {"report"},
    "/api/v1/forecast": {"read"},
    "/api/v1/tickets": {"read"},
    "/api/v1/session": {"read"},
    "/api/v1/token": {"read", "report"},
    "/api/v1/tokens": set(),
}
EVERY_HOUR = {"trigger": "every", "every": "1h"}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def scheduled(name, *actions):
    return {"RuleName": name, "schedule": EVERY_HOUR, "actions": list(actions)}


@pytest.fixture
async def routes(tmp_path):
    async with running(None, tmp_path / "table", MemoryBroker(iter(())), Settings()) as own:
        table = build_app(own, Settings(), lambda: False).routes
    return [(method, route.path) for route in table for method in route.methods]


def test_every_route_refuses_a_missing_or_too_weak_token(engine, client, routes):
    tokens = {role: client.create_token(role, role).token for role in ("read", "report")}
    revoked = client.create_token("gone", "admin").token
    client.revoke_token("gone")
    ticket = client.console_link().partition("ticket=")[2]

    def status(method, path, headers):
        with engine.http.stream(method, re.sub(r"\{.*?\}", "1", path), headers=headers) as reply:
            return reply.status_code

    assert {path for _, path in routes} > OPEN
    assert len(routes) > 40
    for method, path in routes:
        if path in OPEN:
            assert status(method, path, {}) == 200
            continue
        for headers in ({}, bearer("wrong"), bearer(revoked), bearer(ticket), bearer("")):
            headers = {name: value.strip() for name, value in headers.items()}
            assert status(method, path, headers) == 401, (method, path)
        allowed = WEAKER.get(path, {"read"} if method == "GET" else set())
        for role, token in tokens.items() if path.startswith("/api/") else ():
            found = status(method, path, bearer(token))
            assert (found not in (401, 403)) if role in allowed else found == 403, (path, role)


def test_the_first_token_is_private_lasting_and_replaced_when_it_is_deleted(engine, client):
    first = engine.token
    assert stat.S_IMODE((engine.state / "token").stat().st_mode) == 0o600
    engine.stop()
    assert first.encode() not in (engine.state / "store.sqlite").read_bytes()
    assert engine.start().token == first
    engine.stop()
    (engine.state / "token").unlink()
    assert engine.start().token != first
    assert engine.http.get("/api/v1/rules", headers=bearer(first)).status_code == 401
    assert first not in engine.log


def test_the_local_token_goes_to_no_other_server(engine, client, web):
    with pytest.raises(Denied, match="RULEWEIR_TOKEN"):
        Client(f"http://127.0.0.1:{web.port}", state=engine.state)
    with Client(f"localhost:{engine.port}", state=engine.state) as same:
        assert same.rules().items == []


def test_a_link_signs_in_once_and_its_cookie_opens_only_the_files(engine, client):
    with engine.client(client.create_token("viewer", "read").token) as viewer:
        link = viewer.console_link()
    with httpx.Client(base_url=engine.url, trust_env=False) as browser:
        token = browser.get(link).headers["location"].partition("#token=")[2]
        assert browser.get(link).status_code == 401
        page = browser.get("/console/")
        assert page.status_code == 200
        assert "frame-ancestors 'none'" in page.headers["content-security-policy"]
        assert browser.get("/console/..%2Fapp.py").status_code == 404
        assert browser.get("/api/v1/rules").status_code == 401
        (cookie,) = browser.cookies.values()
        assert browser.get("/api/v1/rules", headers=bearer(cookie)).status_code == 401
        with engine.client(token) as session:
            assert session.rules().items == []
            with pytest.raises(TooWeak):
                session.pause("any")
            client.revoke_token("viewer")
            with pytest.raises(Denied):
                session.rules()
        assert browser.get("/console/").status_code == 401


def test_another_site_can_do_nothing(engine, client):
    foreign = {"Origin": "http://localhost:1", "Sec-Fetch-Site": "same-site"}
    preflight = engine.http.options(
        "/api/v1/rules", headers=foreign | {"Access-Control-Request-Method": "POST"}
    )
    assert not [name for name in preflight.headers if name.startswith("access-control")]
    assert engine.http.get("/metrics", headers=foreign).status_code == 403
    assert engine.http.get("/metrics", headers={"Host": "rebound.test"}).status_code == 403
    assert engine.http.get("/metrics", headers={"Host": "localhost:80"}).status_code == 200


@pytest.mark.parametrize(
    "action",
    [
        {"type": "commandaction", "parameter": {"command": ["true"]}},
        {"type": "PythonAction", "parameter": {"function": "json:dumps"}},
        {"type": "${env:KIND}", "parameter": {"command": ["true"]}},
        {
            "type": "SqlAction",
            "parameter": {"url": "sqlite:///state/store.sqlite", "table": "rules"},
        },
        {"type": "LogAction", "parameter": {"message": "${ENV: RULEWEIR_BROKER}"}},
    ],
)
def test_rules_that_run_code_come_only_from_files_unless_that_is_allowed(engine, action):
    engine.environment |= {"KIND": "CommandAction", "RULEWEIR_BROKER": "amqp://localhost/"}
    log = {"type": "LogAction"}
    with engine.start().client() as client:
        for made in (scheduled("r", action), scheduled("r", log) | {"failover": [action]}):
            with pytest.raises(InvalidRule, match="--allow-api-code"):
                client.apply(made)
        assert client.rules().items == []
        engine.stop()
        engine.options.append("--allow-api-code")
        engine.start()
        assert client.apply(scheduled("r", action))[0].outcome == "created"


def test_no_secret_is_in_any_reply_and_a_masked_rule_can_be_sent_back(engine, web, name, out):
    engine.environment["HOOK_KEY"] = "from-the-environment"
    url = f"http://user:in-the-url@127.0.0.1:{web.port}/${{env:HOOK_KEY}}"
    call = {"url": url, "headers": {"X-Api-Key": "in-a-header"}}
    made = scheduled("r", {"type": "HttpAction", "parameter": call})
    with engine.start().client() as client:
        client.apply(made)
        shown = client.rule("r").definition
        assert client.apply(shown)[0].outcome == "unchanged"
        assert client.apply(shown | {"owner": "data"})[0].outcome == "updated"
        assert client.wait(client.trigger("r").run).status == "COMPLETED"
        assert web.requests[0].headers["X-Api-Key"] == "in-a-header"
        with pytest.raises(InvalidRule, match="Write the secret"):
            client.apply(shown | {"RuleName": "a copy"})
        replies = [client.rule("r"), client.history(), client.rules(), client.overview()]
        replies += [client.check(made | {"noOfInstance": "${env:HOOK_KEY}"})]
        for secret in ("in-a-header", "in-the-url"):
            assert client.rules(search=secret).items == []
        picking = parquet(out) | {"select": {"leak": "reverse('${env:HOOK_KEY}')"}}
        with pytest.raises(Refused, match="HOOK_KEY is not set"):
            client.try_rule(rule(name, picking), [{"n": 1}])
    asked = {"trigger": "cron", "cron": "${env:HOOK_KEY}"}
    replies += [engine.http.post("/api/v1/forecast", json=asked, headers=bearer(engine.token)).text]
    assert not re.search(
        "(?i)from-the-environment|in-the-url|in-a-header", f"{replies}{engine.log}"
    )


def test_a_body_past_the_limit_is_refused_before_it_is_read(engine, client):
    with socket.create_connection(("127.0.0.1", engine.port), timeout=10) as caller:
        head = f"POST /api/v1/rules HTTP/1.1\r\nHost: localhost\r\nContent-Length: {2**40}\r\n"
        caller.sendall(f"{head}Authorization: Bearer {engine.token}\r\n\r\n".encode())
        assert b" 413 " in caller.recv(1000)
    endless = (b" " * 2**20 for _ in range(17))
    reply = engine.http.post("/api/v1/rules", content=endless, headers=bearer(engine.token))
    assert (reply.status_code, "16 MiB" in reply.json()["detail"]) == (413, True)
    text = json.dumps(scheduled("r", {"type": "LogAction"})).ljust(16 * 2**20)
    assert engine.http.post("/api/v1/rules", content=text, headers=bearer(engine.token)).is_success
