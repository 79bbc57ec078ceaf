"""`ruleweir publish`."""

from pathlib import Path

import click

from ruleweir.cli.options import PATH, broker_option, option, state_option
from ruleweir.cli.output import printable
from ruleweir.language.wording import plural


@click.command()
@click.argument("rule", help="A rule's name, or a rule file.")
@click.argument("messages", type=PATH, metavar="FILE", help="A file with one message on each line.")
@option("--key", help="The routing key.  [default: one that the rule's first topic matches]")
@option("--name", default="", help="The rule to use, if the rule file holds several.")
@state_option
@broker_option
def publish(
    rule: str, messages: Path, key: str | None, name: str, state: Path, broker: tuple[str, ...]
) -> None:
    """Publish each line of a file as a message to a rule's input.

    The messages go through the broker, so any other queue with a matching binding gets them too.
    """
    import asyncio
    import logging

    from ruleweir.adapters.rabbitmq.broker import RabbitBroker, parse_addresses
    from ruleweir.local.publishing import publish_file, route_to
    from ruleweir.rules.files import choose_receiver, load_file
    from ruleweir.rules.stored import rule_of
    from ruleweir.service import open_service

    if rule.lower().endswith(".json") and Path(rule).is_file():
        found = choose_receiver(load_file(Path(rule)), name).rule
    else:
        with open_service(state) as service:
            found = rule_of(service.rule_and_anchor(rule)[0])
    logging.disable()  # The AMQP library would print each error a second time.
    exchange, key = route = route_to(found, key)
    count = asyncio.run(publish_file(RabbitBroker(parse_addresses(broker)), found, messages, route))
    place = f'the exchange "{exchange}" with the key "{key}"' if exchange else f'the queue "{key}"'
    print(printable(f"Sent {plural(count, 'message')} to {place}."))
