"""Ways to reach a cluster."""

import ssl
from contextlib import closing

import pytest
import trustme

from ruleweir.action import NeedsAttention, Unavailable
from tests.support.actions import Bodies, context
from tests.support.ports import free_port
from tests.support.proxy import Proxy
from tests.support.rules import numbered, numbers_in


@pytest.mark.parametrize("scheme", ["hdfs", "webhdfs"])
def test_of_several_namenodes_the_one_that_answers_is_used(build, hdfs, name, scheme):
    url = hdfs.url(f"/data/{name}", scheme).replace("//", f"//127.0.0.1:{free_port()},")
    build(url).run(context(), Bodies(numbered(0, 3)))
    assert numbers_in(hdfs.fetch(f"/data/{name}")) == [0, 1, 2]


@pytest.mark.parametrize("authority", ["lake", ""])
def test_hadoops_own_files_name_the_cluster(build, hdfs, name, tmp_path, authority):
    settings = {
        "fs.defaultFS": "hdfs://lake",
        "dfs.ha.namenodes.lake": "a,b",
        "dfs.namenode.rpc-address.lake.a": f"127.0.0.1:{free_port()}",
        "dfs.namenode.rpc-address.lake.b": f"127.0.0.1:{hdfs.port}",
    }
    properties = "".join(
        f"<property><name>{k}</name><value>{v}</value></property>" for k, v in settings.items()
    )
    (tmp_path / "hdfs-site.xml").write_text(f"<configuration>{properties}</configuration>")
    build(f"hdfs://{authority}/data/{name}", hadoopConfDir=str(tmp_path)).run(
        context(), Bodies(numbered(0, 3))
    )
    assert numbers_in(hdfs.fetch(f"/data/{name}")) == [0, 1, 2]


def test_swebhdfs_checks_the_certificate(build, hdfs, name, tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("localhost").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with closing(Proxy(hdfs.http_port, tls)) as front:
        url = f"swebhdfs://localhost:{front.port}/data/{name}"
        with pytest.raises(Unavailable, match="CERTIFICATE_VERIFY_FAILED"):
            build(url).run(context(), Bodies(numbered(0, 3)))
        build(url, caFile=str(tmp_path / "ca.pem")).run(context(), Bodies(numbered(0, 3)))
    assert numbers_in(hdfs.fetch(f"/data/{name}")) == [0, 1, 2]


def test_a_missing_bucket_needs_attention_and_a_missing_server_is_an_outage(build, s3):
    with pytest.raises(NeedsAttention, match="Check the bucket"):
        build("s3://absent/x", s3Endpoint=s3.endpoint).run(context(), Bodies(numbered(0, 1)))
    with pytest.raises(Unavailable):
        build("s3://tests/x", s3Endpoint=f"http://127.0.0.1:{free_port()}").run(
            context(), Bodies(numbered(0, 1))
        )
