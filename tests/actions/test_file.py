"""`FileAction`: the lines that it writes."""

import gzip

from ruleweir.testing import run_action


def test_file_keeps_each_body_as_it_came_on_one_line(out):
    bodies = [b'\xef\xbb\xbf{\r\n "a": 1.50 }\n', b"7", b"not json", b'"\xff"']
    result = run_action("FileAction", {"url": str(out), "compressionCodec": "gzip"}, bodies)
    (path,) = out.glob("*.jsonl.gz")
    assert (gzip.decompress(path.read_bytes()), list(result.rejected)) == (
        b'{   "a": 1.50 }\n7\n',
        [2, 3],
    )
