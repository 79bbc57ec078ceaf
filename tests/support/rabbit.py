"""A private RabbitMQ node on loopback, which tests may kill."""

import json
import os
import secrets
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import pika
import trustme
from pika.adapters.utils.connection_workflow import AMQPConnectorException

from tests.support.ports import free_port, listens
from tests.support.waiting import until

DEBIAN_SERVER = Path("/usr/lib/rabbitmq/bin/rabbitmq-server")
OPTION_HELP = "the directory of another RabbitMQ installation, in place of Debian's"
_INSTALLATION = "TESTS_RABBITMQ"


def choose_rabbit(installation):
    """Make this process and its children start their nodes from that directory, if one is given."""
    if installation:
        os.environ[_INSTALLATION] = str(Path(installation).resolve())


def _installed():
    """The start script, and a `PATH` that leads to its Erlang."""
    if not (root := os.environ.get(_INSTALLATION)):
        assert DEBIAN_SERVER.exists(), "RabbitMQ is not installed: run scripts/install-servers"
        return DEBIAN_SERVER, os.environ["PATH"]
    server = min(Path(root).glob("**/sbin/rabbitmq-server"), default=None)
    assert server, f"{root} holds no sbin/rabbitmq-server"
    erlangs = [str(erl.parent) for erl in Path(root).glob("**/erlang/bin/erl")]
    return server, os.pathsep.join([*erlangs, os.environ["PATH"]])


def start_rabbit(directory):
    docker = (
        _INSTALLATION not in os.environ
        and shutil.which("docker")
        and not subprocess.run(["docker", "info"], capture_output=True).returncode
    )
    node = (ContainerNode if docker else ProcessNode)(directory)
    try:
        node.start()
    except BaseException:
        node.remove()
        raise
    return node


class Node:
    def __init__(self, directory):
        self.directory = Path(directory)
        self.port, self.tls_port = free_port(), free_port()
        self.url = f"amqp://guest:guest@127.0.0.1:{self.port}/"
        self.ca_file = self.directory / "ca.pem"
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.ca_file)
        certificate = authority.issue_cert("localhost")
        certificate.private_key_and_cert_chain_pem.write_to_path(self.directory / "server.pem")

    def configure(self, host, inside):
        (self.directory / "plugins").write_text("[rabbitmq_consistent_hash_exchange].")
        (self.directory / "rabbitmq.conf").write_text(
            f"listeners.tcp.1 = {host}:{self.port}\n"
            f"listeners.ssl.1 = {host}:{self.tls_port}\n"
            f"ssl_options.certfile = {inside}/server.pem\n"
            f"ssl_options.keyfile = {inside}/server.pem\n"
            "ssl_options.verify = verify_none\n"
            "loopback_users = none\n"
        )

    @contextmanager
    def channel(self):
        with pika.BlockingConnection(pika.URLParameters(self.url + "%2F")) as connection:
            yield connection.channel()

    def is_up(self):
        with suppress(pika.exceptions.AMQPError, AMQPConnectorException), self.channel():
            return True

    def publish(self, exchange, key, bodies, *, ids=None, **properties):
        """Returns once the broker has taken charge of every message."""
        with self.channel() as channel:
            channel.tx_select()
            for at, body in enumerate(bodies):
                message_id = str(ids[at]) if ids else None
                sent = pika.BasicProperties(delivery_mode=2, message_id=message_id, **properties)
                channel.basic_publish(exchange, key, body, sent)
                if at % 5000 == 4999:
                    channel.tx_commit()
            channel.tx_commit()

    def queue(self, name):
        """Its `message_count` and `consumer_count`, or None if it does not exist."""
        with suppress(pika.exceptions.ChannelClosedByBroker), self.channel() as channel:
            return channel.queue_declare(name, passive=True).method

    def restart(self, *, kill):
        self.stop(kill=kill)
        self.start()


class ProcessNode(Node):
    def __init__(self, directory):
        super().__init__(directory)
        self.server, path = _installed()
        self.configure("127.0.0.1", self.directory)
        self.process, self.dist_port = None, free_port()
        self.environment = os.environ | {
            "HOME": str(self.directory),
            "PATH": path,
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(free_port()),
            "RABBITMQ_CONF_ENV_FILE": "/dev/null",
            "RABBITMQ_CONFIG_FILE": str(self.directory / "rabbitmq.conf"),
            "RABBITMQ_DIST_PORT": str(self.dist_port),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.directory / "plugins"),
            "RABBITMQ_LOG_BASE": str(self.directory / "log"),
            "RABBITMQ_MNESIA_BASE": str(self.directory / "data"),
            "RABBITMQ_NODENAME": "test@localhost",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": (
                "-kernel inet_dist_use_interface {127,0,0,1} "
                "+sbwt none +sbwtdcpu none +sbwtdio none"
            ),
        }
        self.epmd = subprocess.Popen(["epmd"], env=self.environment)
        # If it is late, the node starts one of its own, which nothing would stop.
        until(lambda: listens(int(self.environment["ERL_EPMD_PORT"])))

    def start(self):
        with (self.directory / "output").open("ab") as output:
            self.process = subprocess.Popen(
                [self.server],
                env=self.environment,
                cwd=self.directory,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        until(self.is_up, 90, 0.3, (self.directory / "output").read_text)

    def stop(self, *, kill):
        if not kill:
            self.process.terminate()
            self.process.wait(60)
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        # That was only the start script. The next node needs this one's ports.
        until(lambda: not any(map(listens, (self.port, self.tls_port, self.dist_port))))

    def control(self, *arguments):
        command = [self.server.with_name("rabbitmqctl"), "--silent", *arguments]
        return subprocess.check_output(command, env=self.environment, text=True)

    def remove(self):
        if self.process:
            self.stop(kill=True)
        self.epmd.kill()
        self.epmd.wait()


class ContainerNode(Node):
    def __init__(self, directory):
        from testcontainers.core.container import DockerContainer

        super().__init__(directory)
        self.configure("0.0.0.0", "/fixture")
        self.directory.chmod(0o755)
        self.started = False
        self.container = DockerContainer("rabbitmq:4")
        self.container.with_volume_mapping(str(self.directory), "/fixture")
        self.container.with_env("RABBITMQ_CONFIG_FILE", "/fixture/rabbitmq.conf")
        self.container.with_env("RABBITMQ_ENABLED_PLUGINS_FILE", "/fixture/plugins")
        for port in (self.port, self.tls_port):
            self.container.with_bind_ports(port, ("127.0.0.1", port))

    def start(self):
        (self.container.get_wrapped_container() if self.started else self.container).start()
        self.started = True
        until(self.is_up, 90, 0.3)

    def stop(self, *, kill):
        self.container.get_wrapped_container().stop(timeout=0 if kill else 60)

    def remove(self):
        if self.started:
            self.container.stop()


class Subscriber:
    """A plain AMQP client with a durable queue on a topic exchange."""

    def __init__(self, node, exchange, key):
        self.node, self.queue, self.heard = node, f"subscriber-{secrets.token_hex(4)}", []
        with node.channel() as channel:
            channel.exchange_declare(exchange, "topic", durable=True)
            channel.queue_declare(self.queue, durable=True)
            channel.queue_bind(self.queue, exchange, key)

    def messages(self):
        """The properties and JSON body of all that it has heard."""
        with self.node.channel() as channel:
            while (got := channel.basic_get(self.queue, auto_ack=True))[0]:
                self.heard.append((got[1], json.loads(got[2])))
        return self.heard
