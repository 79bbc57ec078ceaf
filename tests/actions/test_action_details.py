"""What is particular to each action."""

import gzip
import json
import socket
import ssl
import struct
import sys
import threading

import pytest
import trustme
from aiosmtpd.smtp import AuthResult
from pamqp.header import ContentHeader

from ruleweir.action import Cancelled, NeedsAttention, Unavailable
from ruleweir.testing import Bodies, make_context, run_action
from tests.support.actions import built
from tests.support.sinks import Smtp
from tests.support.waiting import is_gone, until


def test_http_resumes_after_retry_after_with_the_same_key(web):
    web.replies += [(200, {}), (429, {"Retry-After": "7"}), (422, {})]
    context, batch = make_context(), Bodies([b"1", b"2", b"3"])
    batch.one_by_one = True
    with built("HttpAction", url=web.url) as action:
        with pytest.raises(Unavailable) as raised:
            action.run(context, batch)
        assert raised.value.retry_after == 7
        assert list(action.run(context, batch).rejected) == [1]
    assert [(one.body, one.headers["Idempotency-Key"][-1]) for one in web.requests] == [
        (b"1", "0"),
        (b"2", "1"),
        (b"2", "1"),
        (b"3", "2"),
    ]


def test_http_sends_a_window_as_arrays_and_sets_bad_bodies_aside(web):
    result = run_action(
        "HttpAction", {"url": web.url, "batchSize": 2}, [{"n": 1}, b"oops", b'{\n"n": 2}', {"n": 3}]
    )
    assert ([json.loads(one.body) for one in web.requests], list(result.rejected)) == (
        [[{"n": 1}, {"n": 2}], [{"n": 3}]],
        [1],
    )


@pytest.mark.parametrize("status", [302, 307, 401, 500])
def test_http_follows_no_redirect_and_a_refusal_needs_attention(web, status):
    web.replies.append((status, {"Location": f"{web.url}/elsewhere"}))
    with pytest.raises(NeedsAttention, match=f"answered {status}") as raised:
        run_action(
            "HttpAction",
            {"url": f"{web.url}/secret-path", "headers": {"Authorization": "Bearer x"}},
        )
    assert len(web.requests) == 1
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("status", [400, 413, 414, 415, 422, 431])
def test_http_blames_a_message_for_what_it_put_in_the_request(web, status):
    web.replies.append((status, {}))
    result = run_action("HttpAction", {"url": f"{web.url}/{{body.n}}"}, [{"n": 1}, {"n": 2}])
    assert (list(result.rejected), len(web.requests)) == ([0], 2)


def test_http_does_not_repeat_a_request_whose_reply_is_cut_short(web):
    web.replies.append((200, {"Content-Length": "100"}))
    assert run_action("HttpAction", {"url": web.url}).text.endswith("answered 200")


def test_http_has_a_time_limit():
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        pytest.raises(Unavailable, match="Timeout"),
    ):
        run_action(
            "HttpAction",
            {"url": f"http://127.0.0.1:{silent.getsockname()[1]}", "ioTimeout": "100ms"},
        )


def test_publish_forwards_properties_but_not_those_that_steer_the_broker():
    properties = {
        "headers": {"CC": ["elsewhere"], "h": [1, {"x": 1.5}], "t": True},
        "user_id": "u",
        "priority": 3,
    }
    context = make_context()
    run_action(
        "PublishAction",
        {"exchange": "x"},
        Bodies([b"a"], routing_key="k", properties=properties),
        broker=context.broker,
        idempotency_key="key",
    )
    ((exchange, (key, body, raw)),) = context.broker.published
    header = ContentHeader()
    header.unmarshal(struct.pack(">HHQ", 60, 0, 1) + raw)
    sent = {name: value for name, value in header.properties if value}
    assert (exchange, key, body) == ("x", "k", b"a")
    assert sent == {
        "headers": {"h": [1, {"x": 1.5}], "t": True, "x-ruleweir-hops": 1},
        "priority": 3,
        "delivery_mode": 2,
        "message_id": "key-0",
    }


@pytest.mark.parametrize(
    ("reply", "kind"), [("451 Later", Unavailable), ("550 Never", NeedsAttention)]
)
def test_mail_goes_by_smtps_own_word(smtp, reply, kind):
    smtp.reply = reply
    with pytest.raises(kind, match=reply[4:]):
        run_action(
            "EmailAction",
            {"url": f"smtp://localhost:{smtp.port}", "from": "a@localhost", "to": "b@localhost"},
        )


@pytest.mark.filterwarnings("ignore:Session.login_data")
def test_mail_logs_in_over_starttls(tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("localhost").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    smtp = Smtp(
        tls_context=tls,
        auth_required=True,
        authenticator=lambda *a: AuthResult(success=a[-1].password == b"p@ss"),
    )
    try:
        parameters = {
            "url": f"smtp://me:p%40ss@localhost:{smtp.port}",
            "from": "A <a@localhost>",
            "to": "b@localhost, c@localhost",
        }
        run_action(
            "EmailAction", parameters | {"starttls": True, "caFile": str(tmp_path / "ca.pem")}
        )
    finally:
        smtp.stop()
    assert smtp.mails[0].recipients == ["b@localhost", "c@localhost"]


def test_file_keeps_each_body_as_it_came_on_one_line(out):
    bodies = [b'\xef\xbb\xbf{\r\n "a": 1.50 }\n', b"7", b"not json", b'"\xff"']
    result = run_action("FileAction", {"url": str(out), "compressionCodec": "gzip"}, bodies)
    (path,) = out.glob("*.jsonl.gz")
    assert (gzip.decompress(path.read_bytes()), list(result.rejected)) == (
        b'{   "a": 1.50 }\n7\n',
        [2, 3],
    )


def test_summary_is_exact_across_chunks_and_mixed_numbers():
    first = [
        {"k": "a", "v": {"x": 2**62}},
        {"k": "a", "v": {"x": 2**62 + 1}},
        {"k": 1, "v": {"x": 1}},
        {"k": "a", "v": {"x": "2"}},
    ]
    second = [[{"k": 1, "v": {"x": 0.5}}, {"k": 1}], {}]
    batch = Bodies(*([json.dumps(one).encode() for one in chunk] for chunk in (first, second)))
    result = run_action(
        "SummaryAction", {"by": "k", **dict.fromkeys(("sum", "min", "max", "mean"), "v.x")}, batch
    )
    assert (list(result.rejected), [tuple(row.values()) for row in result.data]) == (
        [3],
        [
            ("a", 2, 2**63 + 1, 2**62, 2**62 + 1, 2.0**62),
            (1, 3, 1.5, 0.5, 1, 0.75),
            (None, 1, None, None, None, None),
        ],
    )
    assert list(result.data[0]) == ["k", "count", "sum_v_x", "min_v_x", "max_v_x", "mean_v_x"]


@pytest.mark.parametrize(
    ("by", "field", "text"),
    [
        ("k", "n", "2 keys"),
        ("k", "totl", '2 keys. No message has "totl".'),
        ("body.k", "n", '1 key. No message has "body.k". Write a field without "body.".'),
    ],
)
def test_summary_names_a_field_that_no_message_has(by, field, text):
    assert (
        run_action("SummaryAction", {"by": by, "sum": field}, [{"k": 1, "n": 0}, {}]).text == text
    )


def test_a_commands_exit_code_and_last_output_are_the_outcome(monkeypatch):
    monkeypatch.setenv("RULEWEIR_BROKER", "amqp://u:secret@localhost/")
    script = (
        "import os, sys; print('x' * 200_000, os.environ.get('RULEWEIR_BROKER'), sys.argv[1:]); "
        "sys.exit(int(sys.argv[1]))"
    )
    parameters = {"command": [sys.executable, "-c", script, "{payload}"]}
    assert run_action("CommandAction", parameters, payload=[0, "a b"]).text.endswith(
        "xx None ['0', 'a b']"
    )
    with pytest.raises(NeedsAttention, match=r"exited with 3: x{1900,2000} None"):
        run_action("CommandAction", parameters, payload=3)
    with pytest.raises(NeedsAttention, match="No such file"):
        run_action("CommandAction", {"command": ["no-such-program"]})


def test_a_cancel_ends_a_commands_whole_process_group(tmp_path):
    cancelled, pids = threading.Event(), tmp_path / "pids"
    pids.touch()
    threading.Thread(target=lambda: until(pids.read_text) and cancelled.set()).start()
    parameters = {
        "command": ["sh", "-c", "trap '' TERM; sleep 100 & echo $$ $! > pids; wait"],
        "directory": str(tmp_path),
    }
    with pytest.raises(Cancelled):
        run_action("CommandAction", parameters, cancelled=cancelled)
    until(lambda: all(map(is_gone, pids.read_text().split())))


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_an_error_in_a_library_is_placed_in_the_users_function(tmp_path, kind):
    (tmp_path / "mine.py").write_text(f"import json\n{kind} parse(data): json.loads(data)\n")
    with pytest.raises(NeedsAttention, match=r"TypeError.*\(mine\.py, line 2\)"):
        run_action("PythonAction", {"function": "mine:parse", "directory": str(tmp_path)}, [b"a"])


def test_python_functions_plain_async_bad_and_crashing(tmp_path):
    source = tmp_path / "mine.py"
    source.write_text(
        "import os, ruleweir\n"
        "async def later(data): print('noise'); return f'{len(data)} bodies'\n"
        "def picky(data):\n"
        "    if data == b'bad': raise ruleweir.BadMessage('no')\n"
        "    if data == b'crash': os.kill(os.getpid(), 9)\n"
        "    return str(1 // len(data))\n"
    )
    assert (
        run_action(
            "PythonAction", {"function": "mine:later", "directory": str(tmp_path)}, [b"a", b"b"]
        ).text
        == "2 bodies"
    )
    with built("PythonAction", function="mine:picky", directory=str(tmp_path)) as action:

        def each(*bodies):
            (batch := Bodies(bodies)).one_by_one = True
            return action.run(make_context(), batch)

        with pytest.raises(NeedsAttention, match="killed by signal 9"):
            each(b"crash")
        with pytest.raises(NeedsAttention, match=r"ZeroDivisionError.*mine\.py, line 6"):
            each(b"")
        result = each(b"a", b"bad", b"b")
        assert (result.text, result.rejected) == ("1 (2 times)", {1: "no"})
        source.write_text("def picky(data): return 'edited'")
        assert each(b"a").text == "edited"


def test_a_functions_retry_after_is_a_number_or_its_own_fault(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import ruleweir\n"
        "def busy(data): raise ruleweir.Unavailable('busy', retry_after=data[0].decode())\n"
    )
    parameters = {"function": "mine:busy", "directory": str(tmp_path)}
    with pytest.raises(Unavailable) as raised:
        run_action("PythonAction", parameters, [b"5"])
    assert raised.value.retry_after == 5
    with pytest.raises(NeedsAttention, match="soon"):
        run_action("PythonAction", parameters, [b"soon"])
