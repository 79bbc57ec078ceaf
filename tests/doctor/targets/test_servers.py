"""`ruleweir doctor` on SMTP, MQTT and HTTP servers."""

import ssl
from contextlib import closing

import trustme

from tests.support import sinks
from tests.support.doctor import DOWN, expect
from tests.support.ports import free_port, listens
from tests.support.proxy import Proxy
from tests.support.waiting import until


def test_smtp_is_asked_about_the_addresses_and_gets_no_mail(doctor):
    class Choosy(sinks.Smtp):
        async def handle_RCPT(self, server, session, envelope, address, options):
            return "250 OK" if address == "ops@example.com" else "550 unknown"

    def mail(authority, to="Ops <ops@example.com>"):
        return {"url": f"smtp://{authority}", "from": "engine@example.com", "to": to}

    smtp = Choosy()
    cases = [
        (mail(f"127.0.0.1:{smtp.port}"), True, "takes mail from engine@example.com"),
        (mail(f"127.0.0.1:{smtp.port}", "typo@example.com"), False, "refused typo@example.com"),
        (mail(f"me:s3cret@127.0.0.1:{smtp.port}"), False, "Check the user, the password"),
        (mail(f"127.0.0.1:{free_port()}"), False, DOWN),
    ]
    try:
        expect(doctor, "EmailAction", cases)
    finally:
        smtp.stop()
    assert not smtp.mails


def test_mqtt_is_logged_in_to_and_gets_no_message(doctor, mosquitto):
    closed = sinks.Daemon()
    (closed.directory / "conf").write_text(f"listener {closed.port} 127.0.0.1\n")
    closed.spawn("/usr/sbin/mosquitto", "-c", "conf")
    cases = [
        ({"url": f"mqtt://me:s3cret@127.0.0.1:{port}", "topic": "open/a"}, ok, words)
        for port, ok, words in [
            (mosquitto.port, True, "accepts the login"),
            (closed.port, False, "Check the user and the password"),
            (free_port(), False, DOWN),
        ]
    ]
    try:
        until(lambda: listens(closed.port))
        expect(doctor, "MqttAction", cases)
    finally:
        closed.remove()
    assert not mosquitto.messages


def test_http_is_connected_to_and_gets_no_request(doctor, web, tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("localhost").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with closing(Proxy(web.port, tls)) as front:
        secure = f"https://localhost:{front.port}/hook"
        cases = [
            ({"url": f"{web.url}/s3cret/{{rule}}"}, True, "takes connections"),
            ({"url": secure, "caFile": str(tmp_path / "ca.pem")}, True, "is trusted"),
            ({"url": secure}, False, "TLS failed"),
            ({"url": secure, "caFile": "absent.pem"}, False, "a PEM file"),
            ({"url": f"http://me:s3cret@127.0.0.1:{free_port()}/s3cret"}, False, DOWN),
        ]
        expect(doctor, "HttpAction", cases, no_proxy="*")
    assert not web.requests


def test_behind_a_proxy_only_the_proxy_is_tried(doctor, web):
    cases = [({"url": f"http://127.0.0.1:{free_port()}/"}, True, f"proxy 127.0.0.1:{web.port}")]
    proxy = web.url.replace("//", "//me:s3cret@")
    expect(doctor, "HttpAction", cases, http_proxy=proxy, no_proxy="", NO_PROXY="")
