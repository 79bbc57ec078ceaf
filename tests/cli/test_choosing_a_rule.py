"""Which rule of a file is meant by a command that sends it messages."""

from tests.support import ROOT
from tests.support.engine import cli
from tests.support.rabbit import Subscriber


def test_publish_chooses_the_only_rule_that_has_an_input(rabbit, monkeypatch):
    monkeypatch.setenv("SHOP_SALT", "pepper")
    subscriber = Subscriber(rabbit, "shop", "order.placed")
    rules, messages = ROOT / "rules/shop.json", ROOT / "rules/samples/shop.jsonl"
    done = cli("publish", rules, messages, "--broker", rabbit.url)
    assert [body["event_id"] for _, body in subscriber.messages()] == list("abbc"), done.stderr
