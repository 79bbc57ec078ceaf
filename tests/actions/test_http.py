"""`HttpAction`: its requests, and what it makes of each reply."""

import json
import socket

import pytest

from ruleweir.action import NeedsAttention, Unavailable
from ruleweir.testing import Bodies, make_context, run_action
from tests.support.actions import built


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
