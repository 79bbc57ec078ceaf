"""A real Kerberos realm, served by Debian's KDC on loopback."""

import os
import subprocess

from tests.support.ports import free_port, listens
from tests.support.waiting import until

_CONFIG = """\
[libdefaults]
default_realm = RULEWEIR.TEST
dns_lookup_kdc = false
dns_lookup_realm = false
dns_canonicalize_hostname = false
rdns = false
udp_preference_limit = 1
[realms]
RULEWEIR.TEST = {{
  kdc = 127.0.0.1:{port}
  database_name = {directory}/principals
  key_stash_file = {directory}/stash
}}
[kdcdefaults]
kdc_listen = ""
kdc_tcp_listen = 127.0.0.1:{port}
"""


class Realm:
    def __init__(self, directory):
        self.directory, self._port = directory, free_port()
        self.config = directory / "krb5.conf"
        self.config.write_text(_CONFIG.format(port=self._port, directory=directory))
        files = {"KRB5_CONFIG": str(self.config), "KRB5_KDC_PROFILE": str(self.config)}
        self._environment = os.environ | files | {"PATH": "/usr/sbin:/usr/bin"}
        self._run("kdb5_util", "create", "-s", "-P", "testing")
        keytab = self.keytab("hdfs/127.0.0.1", "HTTP/127.0.0.1")
        self.start()
        self.superuser = files | {"KRB5CCNAME": self.ticket("hdfs/127.0.0.1", keytab)}
        """The environment of a process that acts as HDFS's superuser."""
        self.hadoop_settings = {
            "hadoop.security.authentication": "kerberos",
            "hadoop.rpc.protection": "privacy",
            "dfs.data.transfer.protection": "privacy",
            "dfs.block.access.token.enable": "true",
            "ignore.secure.ports.for.testing": "true",
            "dfs.namenode.kerberos.principal": "hdfs/127.0.0.1@RULEWEIR.TEST",
            "dfs.datanode.kerberos.principal": "hdfs/127.0.0.1@RULEWEIR.TEST",
            "dfs.web.authentication.kerberos.principal": "HTTP/127.0.0.1@RULEWEIR.TEST",
            "dfs.namenode.keytab.file": keytab,
            "dfs.datanode.keytab.file": keytab,
            "dfs.web.authentication.kerberos.keytab": keytab,
        }

    def keytab(self, *principals, life="1day"):
        """Add the principals, and return the path of a keytab with their keys."""
        path = str(self.directory / f"{principals[0].replace('/', '-')}.keytab")
        for principal in principals:
            self._run("kadmin.local", "addprinc", "-randkey", "-maxlife", life, principal)
            self._run("kadmin.local", "ktadd", "-k", path, principal)
        return path

    def ticket(self, principal, keytab):
        """The path of a ticket cache, as `kinit` leaves it."""
        self._run("kinit", "-k", "-t", keytab, "-c", cache := f"{keytab}.tickets", principal)
        return cache

    def start(self):
        self._kdc = subprocess.Popen(
            ["krb5kdc", "-n"], env=self._environment, stderr=subprocess.DEVNULL
        )
        until(lambda: listens(self._port))

    def stop(self):
        self._kdc.kill()
        self._kdc.wait()

    def _run(self, *command):
        done = subprocess.run(command, env=self._environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
