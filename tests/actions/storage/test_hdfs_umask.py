"""Files and directories on HDFS get the modes that Hadoop's own client would give them."""

import posixpath

import pytest

from ruleweir.action import NeedsAttention
from tests.support.actions import Bodies, context
from tests.support.hdfs import Hdfs, site_xml

UMASK = "fs.permissions.umask-mode"


def modes_written(action, hdfs, top):
    """The modes of all that a partitioned batch and a marker leave in a new directory."""
    action.run(context(), Bodies([b'{"a": "x", "b": "y", "n": 1}']))
    action.files.touch("marks/_SUCCESS")

    def below(path):
        for entry in hdfs.listing(path):
            yield entry.mode
            if entry.mode.startswith("d"):
                yield from below(posixpath.join(path, entry.name))

    return set(below(top))


@pytest.mark.parametrize("scheme", ["hdfs", "webhdfs"])
@pytest.mark.parametrize(
    ("umask", "modes"),
    [
        ("077", {"drwx------", "-rw-------"}),
        ("002", {"drwxrwxr-x", "-rw-rw-r--"}),
        (None, {"drwxr-xr-x", "-rw-r--r--"}),
    ],
)
def test_the_umask_in_hadoops_files_is_obeyed(build, hdfs, name, tmp_path, scheme, umask, modes):
    (tmp_path / "core-site.xml").write_text(site_xml({UMASK: umask} if umask else {}))
    hdfs.cli("mkdir", top := f"/data/{name}")
    hdfs.cli("chmod", "777", top)
    url = hdfs.url(f"{top}/new/deeper", scheme)
    action = build(url, hadoopConfDir=str(tmp_path), partitionBy=["a", "b"])
    assert modes_written(action, hdfs, top) == modes


def test_webhdfs_asks_the_namenode_for_its_umask(build, tmp_path):
    strict = Hdfs(tmp_path / "hdfs", settings={UMASK: "027"})
    try:
        action = build(strict.url("/data/new", "webhdfs"), partitionBy=["a"])
        assert modes_written(action, strict, "/data") == {"drwxr-x---", "-rw-r-----"}
    finally:
        strict.control("stop")


@pytest.mark.parametrize("scheme", ["hdfs", "webhdfs"])
def test_nothing_is_written_until_the_umask_can_be_read(build, hdfs, name, tmp_path, scheme):
    (tmp_path / "core-site.xml").write_text(site_xml({UMASK: "strict"}))
    action = build(hdfs.url(f"/data/{name}/new", scheme), hadoopConfDir=str(tmp_path))
    with pytest.raises(NeedsAttention, match=r'umask-mode is "strict"\. Write it like 027'):
        action.run(context(), Bodies([b'{"n": 1}']))
    assert hdfs.listing(f"/data/{name}") == []

    (tmp_path / "core-site.xml").write_text(site_xml({UMASK: "077"}))
    assert modes_written(action, hdfs, f"/data/{name}") == {"drwx------", "-rw-------"}
