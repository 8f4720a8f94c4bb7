import bz2
import gzip
import importlib.util
import io
import lzma
import random
import sys
import tarfile
import zipfile

import pytest

from ncclcheck.logs import limits
from ncclcheck.logs.inputs import open_inputs
from ncclcheck.logs.reader import read_logs
from tests.logs.samples import CUDA, FAILURE, FAILURE_ESSENCE, OOM, essence

LOG = FAILURE.encode()
FILLER = b"".join(b"request %x\n" % random.Random(seed).getrandbits(256) for seed in range(1000))
# What `zstd` makes of "KeyError: 1\n", less its checksum: a frame with one raw block.
ZSTD = b"\x28\xb5\x2f\xfd\x20\x0c\x61\x00\x00KeyError: 1\n"


def tar(files, links=None):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
        for name, target in (links or {}).items():
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = tarfile.SYMTYPE, target
            archive.addfile(entry)
    return data.getvalue()


def zipped(files, method=zipfile.ZIP_DEFLATED):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(data, path="logs"):
        (tmp_path / "logs").write_bytes(data)
        with open(tmp_path / "logs") as stream:
            monkeypatch.setattr(sys, "stdin", stream)
            return read_logs(open_inputs([path]), [OOM, CUDA])

    return read


def problems(logs):
    return {source.name: source.problem for source in logs.sources if source.problem}


BUNDLES = {
    "tar": tar,
    "tar.gz": lambda files: gzip.compress(tar(files)),
    "tar.xz": lambda files: lzma.compress(tar(files)),
    "tar.bz2": lambda files: bz2.compress(tar(files)),
    "zip": zipped,
    "zip.gz": lambda files: gzip.compress(zipped(files)),
    "of compressed logs": lambda files: tar({name: lzma.compress(data) for name, data in files.items()}),
    "nested": lambda files: zipped({"node.tgz": gzip.compress(tar(files))}),
}


@pytest.mark.parametrize("path", ["logs", "-"])
@pytest.mark.parametrize("form", BUNDLES)
def test_a_bundle_says_what_its_logs_say(read, form, path):
    logs = read(BUNDLES[form]({"./run/other.log": b"step 1\n", "run/server.log": LOG}), path)
    assert (problems(logs), essence(logs)) == ({}, FAILURE_ESSENCE)
    assert logs.sources[1].name.endswith("/run/server.log")
    assert logs.sources[1].side == "server"


@pytest.mark.parametrize("compress", [lzma.compress, bz2.compress, gzip.compress])
def test_a_compressed_log_is_read_through_all_its_streams(read, compress):
    assert essence(read(compress(LOG[:99]) + compress(LOG[99:]))) == FAILURE_ESSENCE


def test_the_format_before_xz_is_read(read):
    assert essence(read(lzma.compress(LOG, lzma.FORMAT_ALONE))) == FAILURE_ESSENCE


def test_zstd_is_read_where_python_has_it(read):
    logs = read(ZSTD)
    if importlib.util.find_spec("_zstd"):
        assert [exception.type for exception in logs.exceptions] == ["KeyError"]
    else:
        assert "zstd, which this Python lacks" in problems(logs)["logs"]


@pytest.mark.parametrize("form", BUNDLES)
def test_a_cut_bundle_is_never_taken_for_whole(read, form):
    data = BUNDLES[form]({"a.log": b"step 1\n" * 99, "b.log": LOG}).rstrip(b"\0")
    for size in [*range(300, len(data) - 9, 97), *range(512, len(data), 512)]:
        logs = read(data[:size])
        assert any(problem != "is empty" for problem in problems(logs).values()), size


@pytest.mark.parametrize("form", ["tar", "tar.gz", "tar.xz"])
def test_a_cut_tar_is_read_up_to_the_cut(read, form):
    data = BUNDLES[form]({"run.log": LOG + FILLER})
    logs = read(data[: len(data) * 2 // 3])
    assert "cut short" in problems(logs)["logs/run.log"]
    assert essence(logs)["warnings"] == FAILURE_ESSENCE["warnings"]


@pytest.mark.parametrize("form", ["tar.gz", "zip", "nested"])
def test_a_changed_byte_is_noticed_or_harmless(read, form):
    data, rng = BUNDLES[form]({"a.log": b"step 1\n", "b.log": LOG}), random.Random(1)
    for at in rng.sample(range(10, len(data)), 100):
        logs = read(data[:at] + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :])
        assert problems(logs) or essence(logs) == FAILURE_ESSENCE, at


def test_a_damaged_header_is_not_the_end_of_a_tar(read):
    assert "damaged" in problems(read(tar({"a.log": b"step 1\n", "b.log": LOG}).replace(b"b.log", b"c.log")))["logs"]


def test_a_header_that_claims_an_endless_file_does_not_hang(read):
    entry = tarfile.TarInfo("core")
    entry.size = 2**60
    assert "cut short" in problems(read(entry.tobuf(tarfile.GNU_FORMAT) + bytes(range(256)) * 400))["logs"]


def test_all_that_a_bundle_holds_is_accounted_for(read, tmp_path):
    files = {"a.log": LOG, "core": bytes(range(256)), ".git/HEAD": b"x", ".git/config": b"x", "../../out.log": b"x"}
    assert problems(read(tar(files, links={"latest": "/run/a.log", "b.log": "/scratch/b.log"}))) == {
        "logs/core": "is a binary file, not a log",
        "logs/.git": "is hidden",
        "logs/b.log": "is a link to something that the bundle does not hold",
    }
    assert [path.name for path in tmp_path.iterdir()] == ["logs"]


def test_a_bundle_of_a_hidden_folder_is_read(read):
    assert essence(read(tar({".logs/a.log": LOG}))) == FAILURE_ESSENCE


def test_members_that_cannot_be_unzipped_are_named(read):
    data = bytearray(zipped({"a.log": b"x", "b.log": LOG}))
    data[data.index(b"PK\x01\x02") + 8] |= 1
    logs = read(bytes(data))
    assert (problems(logs), essence(logs)) == ({"logs/a.log": "is encrypted; unpack it first"}, FAILURE_ESSENCE)
    assert "another method" in problems(read(zipped({"a.log": LOG}, zipfile.ZIP_BZIP2)))["logs/a.log"]


def test_a_checkpoint_is_no_bundle(read):
    checkpoint = zipped({"model/data.pkl": b"\x80\x02}.", "model/data/0": bytes(99), "model/version": b"3\n"})
    assert problems(read(checkpoint)) == {"logs": "is a binary file, not a log"}


def test_bombs_within_a_bundle_share_its_limit(read, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_FREE_BYTES", 2 * limits.MIB)
    bomb = gzip.compress(b"\n" * limits.MIB)
    logs = read(lzma.compress(tar({"a.log": LOG} | {f"{number}.gz": bomb for number in range(50)})))
    assert "more than 500 times its size" in problems(logs)["logs"]
    assert sum(source.lines for source in logs.sources) < 2 * limits.MIB
    assert essence(logs) == FAILURE_ESSENCE


@pytest.mark.parametrize(
    ("limit", "value", "problem"),
    [("BUNDLE_DEPTH", 1, "is a bundle within"), ("BUNDLE_BYTES", len(LOG) + 9, "takes the bundles past")],
)
def test_what_is_beyond_a_limit_is_named(read, monkeypatch, limit, value, problem):
    monkeypatch.setattr(limits, limit, value)
    logs = read(tar({"a.log": LOG, "more.zip": zipped({"b.log": LOG})}))
    assert problem in problems(logs)["logs/more.zip"]
    assert essence(logs) == FAILURE_ESSENCE
