"""A secret stays hidden in whichever spelling a server sends it back."""

import html
import json
import random
import re
import threading
from base64 import b64encode, urlsafe_b64encode
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import quote, quote_plus

import pytest

from ruleweir.action import Bodies
from ruleweir.language.secrets import mask, resolve, seal, unseal
from tests.support.actions import built, context


def basic(user):
    return lambda secret: b64encode(f"{user}:{secret}".encode()).decode()


SPELLINGS = {
    "plain": str,
    "percent": quote,
    "form": quote_plus,
    "lower-case percent": lambda s: re.sub("%..", lambda found: found[0].lower(), quote(s, "")),
    "every byte": lambda s: "".join(f"%{byte:02X}" for byte in s.encode()),
    "percent twice": lambda s: quote(quote(s, "")),
    "JSON": json.dumps,
    "JSON with slashes": lambda s: json.dumps(s, ensure_ascii=False).replace("/", "\\/"),
    "JSON twice": lambda s: json.dumps(json.dumps(s)),
    "repr of bytes": lambda s: repr(s.encode()),
    "HTML": html.escape,
    "hex": lambda s: s.encode().hex(),
    "Basic 1": basic("a"),
    "Basic 2": basic("ab"),
    "Basic 3": basic("abc"),
    "Basic in a query": lambda s: quote(basic("ab")(s), ""),
    "base64 for URLs": lambda s: urlsafe_b64encode(f"{s}:x".encode()).decode().rstrip("="),
}


@pytest.fixture
def variable(monkeypatch):
    """Each one lasts for the whole process, so values must not look like other tests' text."""

    def variable(name, value):
        monkeypatch.setenv(name, value)
        return resolve(f"${{env:{name}}}")

    return variable


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_secret_is_hidden_in_every_spelling(spelling):
    draw = random.Random(spelling)
    for _ in range(100):
        secret = "Z" + "".join(draw.choices("abcXYZ019 +/=%&<>\"'\\?~é€😀", k=30)) + "Z"
        hidden = mask(f"no: {SPELLINGS[spelling](secret)} (end)", {"X-Api-Key": secret})
        # What may stay is a quote, or the letters that base64 shares with the user's name.
        assert re.fullmatch(r"no: .{0,6}\*\*\*.{0,5} \(end\)", hidden), (secret, hidden)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_variable_is_shown_as_its_reference_and_masking_twice_changes_nothing(variable, spelling):
    hidden = mask(SPELLINGS[spelling](variable("ECHO_ONE", 'Qx7 /é+"&Zk~9?>>')))
    assert re.fullmatch(r".{0,6}\$\{env:ECHO_ONE\}.{0,5}", hidden)
    assert mask(hidden) == hidden


def test_a_secret_that_is_cut_off_is_hidden(variable):
    secret = variable("ECHO_TOKEN", "Jq8vLw2zRt5yUm3x")
    assert mask(f"bad key {secret[:11]}") == "bad key ${env:ECHO_TOKEN}"
    assert mask(f"{secret[:11]}guess") == mask(f"{secret[:12]}uess") == "${env:ECHO_TOKEN}"
    assert mask(b64encode(secret.encode()).decode()[:12]) == "${env:ECHO_TOKEN}"


def test_of_a_url_in_a_variable_only_the_secret_parts_are_hidden_by_themselves(variable):
    url = variable("ECHO_URL", "https://echo.invalid/in?api_key=Vn4kTq81&page=tenth")
    assert mask("https://echo.invalid/ tenth Vn4kTq81") == (
        "https://echo.invalid/ tenth ${env:ECHO_URL}"
    )
    assert mask(f"{url[:36]}…") == "${env:ECHO_URL}…"
    variable("ECHO_STORE", "postgresql://me:Hw7%2FpQz3@echo.invalid/db")
    assert mask("wrong: Hw7/pQz3") == "wrong: ${env:ECHO_STORE}"


@pytest.fixture
def echoing():
    """A server that refuses each request, quoting the header that its path names."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            _, header, before = self.path.split("/")
            self.send_response(400), self.end_headers()
            self.wfile.write(
                ("!" * int(before) + quote(self.headers[header].split()[-1], "")).encode()
            )

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("before", [0, 493])
@pytest.mark.parametrize("password", ["${env:ECHO_PASSWORD}", "in-the-url"])
def test_an_endpoint_that_echoes_the_request_leaks_nothing(echoing, variable, password, before):
    variable("ECHO_PASSWORD", "Kd83jfLq02")
    url = f"http://me:{password}@{echoing}/{{body.header}}/{before}"
    bodies = Bodies([b'{"header": "Authorization"}', b'{"header": "X-Token"}'])
    with built("HttpAction", url=url, method="GET", headers={"X-Token": "in/the+rule"}) as action:
        reasons = action.run(context(), bodies).rejected.values()
    login, token = (reason.partition(" answered 400 ")[2].lstrip("!") for reason in reasons)
    assert re.match(r"bWU6(\*\*\*|\$\{e)", login), login  # "me:" is all that is left.
    assert token == "***"


def test_sealed_data_comes_back_in_the_spelling_that_it_had(monkeypatch):
    monkeypatch.setenv("SEALED_PLACE", "north\\east lake/2")
    value = resolve("${env:SEALED_PLACE}")
    data = [value, "north%5Ceast%20lake%2F2", repr(value), "${env-url:SEALED_PLACE}"]
    assert "north" not in str(seal(data))
    assert unseal(seal(data)) == data
