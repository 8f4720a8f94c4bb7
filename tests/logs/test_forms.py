"""However a log reaches us, it says the same."""

import gzip
import io
import json
import logging
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.console import Console
from rich.logging import RichHandler

from ncclcheck.logs import limits
from ncclcheck.logs.wrapping import LONGEST_PASTE, is_wrapped
from tests.logs.samples import (
    CUDA,
    EVERY_LINE,
    FAILURE,
    FAILURE_ESSENCE,
    OOM,
    OOM_MESSAGE,
    cleaned,
    essence,
    prefixed,
    read,
    read_files,
)

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)

PREFIXES = [
    "(WorkerDict pid=71) ",
    "\x1b[36m(LLMRayActor pid=71, ip=192.0.2.4)\x1b[0m ",
    "[36m(pid=71)[0m ",
    "^[[1;36m(VllmWorker rank=0 pid=71)^[[0;0m ",
    "[rank3]: ",
    "[default0]:",
    " 3: ",
    "[1,3]<stderr>:",
    "trainer-1  | ",
    "[pod/job-worker-0/main] ",
    "192.0.2.4: ",
    "2025-09-01T10:00:00.123456789Z ",
    "2025-09-01T10:00:00.123456789Z stderr F ",
    "ERROR 09-01 10:00:00 [multiproc_executor.py:522] ",
    "> ",
]
NOISE = [
    "INFO 09-01 10:00:00 [loader.py:458] Loading weights took 0.61 seconds",
    "(Other pid=9) ValueError is what the function should raise, says the model",
    "node-b:5:5 [0] NCCL INFO NET/Plugin: Could not find: libnccl-net.so.",
    "Special tokens have been added in the vocabulary.",
    "Epoch: 3",
    "",
]
BAR = " 12%|█▏        | 12/100 [00:31<03:47,  2.58s/it]"


def columns(text, width):
    return "".join(line[at : at + width] + "\n" for line in text.splitlines() for at in range(0, len(line) or 1, width))


FORMS = {
    "plain": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "no final newline": str.rstrip,
    "utf-8 bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without bom": lambda text: text.encode("utf-16-le"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "broken bytes": lambda text: b"caf\xe9 \xff\xfe\xc3\n" + text.encode(),
    "hole of nuls": lambda text: "\0" * 100_000 + text,
    "docker json": lambda text: "".join(
        json.dumps({"log": f"\x1b[31m{line}\x1b[0m\n", "stream": "stderr"}) + "\n" for line in text.splitlines()
    ),
    "one json record": lambda text: json.dumps({"level": "info", "message": text}),
    "behind bars": lambda text: prefixed(f"\r{BAR}\r{BAR}", text),
    "behind bars without returns": lambda text: prefixed(BAR + BAR, text),
    "behind megabytes of bars": lambda text: f"\r{BAR}{' ' * 3000}" * 1200 + text,
    "cut at 80 columns": lambda text: columns(text, 80),
    "cut at 97 columns": lambda text: columns(text, 97),
    "cut, among prose": lambda text: "It fails. " * 30 + f"\n```\n{columns(text, 80)}```\nAny idea?\n",
    "non-breaking spaces": lambda text: text.replace(" ", "\xa0"),
    "indented": lambda text: textwrap.indent(text, "    "),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_events(form):
    logs = read(FORMS[form](FAILURE), OOM, CUDA)
    assert logs.sources[0].problem is None
    assert essence(logs) == FAILURE_ESSENCE


@pytest.mark.parametrize("prefix", PREFIXES)
def test_a_prefix_changes_nothing(prefix):
    assert essence(read(prefixed(prefix, FAILURE), OOM, CUDA)) == FAILURE_ESSENCE


@seeded
@given(st.lists(st.sampled_from(PREFIXES), max_size=3), st.lists(st.tuples(st.integers(0, 13), st.sampled_from(NOISE))))
def test_nested_prefixes_and_noise_change_nothing(prefixes, noise):
    lines = prefixed("".join(prefix.lstrip() for prefix in prefixes), FAILURE).splitlines()
    for position, line in noise:
        lines.insert(position, line)
    assert essence(read("\n".join(lines), OOM, CUDA)) == FAILURE_ESSENCE


@seeded
@given(st.permutations(["a.log", "b.log", "c.log"]))
def test_the_order_of_files_changes_nothing(order):
    texts = {"a.log": FAILURE, "b.log": FAILURE.replace("71", "72").replace("rank 0", "rank 1"), "c.log": NOISE[0]}
    logs = read_files({name: texts[name] for name in order}, OOM, CUDA)
    assert essence(logs) == essence(read_files(texts, OOM, CUDA))
    assert len(logs.communicators) == 1


FRAGMENTS = [
    *(piece.encode() for piece in [*PREFIXES, *FAILURE.splitlines(), BAR, "Last error:", "ERROR    ", " " * 20]),
    *(b"\n", b"\n", b"\r", b"\x80\x02", b"\x1f\x8b", b"\xff\xfe", b"PK\x03\x04", b'{"log": "\\ud800"}', b"9" * 5000),
    *(b'{"version": "2.9", "pg_status": ', b"During handling of the above exception", b"ray::", "٣".encode()),
]


@settings(seeded, max_examples=200)
@given(st.lists(st.sampled_from(FRAGMENTS) | st.binary(max_size=8), max_size=30))
def test_no_bytes_crash_the_reader(parts):
    logs = read(b"".join(parts), OOM, EVERY_LINE)
    keys = {process.key for process in logs.processes}
    assert all(event.process in keys for event in [*logs.hits, *logs.exceptions, *logs.warnings, *logs.exits])


@pytest.mark.parametrize("size", [7, 64, 500])
def test_chunk_boundaries_change_nothing(monkeypatch, size):
    monkeypatch.setattr(limits, "CHUNK_BYTES", size)
    logs = read(("é" * 999 + "\r\n") * 33 + FAILURE.replace("\n", "\r\n"), OOM, CUDA)
    assert essence(logs) == FAILURE_ESSENCE
    assert (logs.warnings[0].place.line, logs.sources[0].lines) == (39, 46)


@pytest.mark.parametrize("width", [80, 120])
@pytest.mark.parametrize("show_path", [True, False])
@pytest.mark.parametrize("prefix", ["", "(TaskRunner pid=5) "])
def test_records_of_the_real_rich_handler_are_rejoined(width, show_path, prefix):
    output = io.StringIO()
    handler = RichHandler(console=Console(file=output, width=width), show_path=show_path, log_time_format="[10:00:00]")
    messages = ["Starting", f"Training failed: {OOM_MESSAGE}", "See /" + "long/" * 40, "Two\nlines"]
    for message in messages:
        handler.emit(logging.LogRecord("job", logging.ERROR, "trainer.py", 12, message, None, None))
    assert cleaned(prefixed(prefix, output.getvalue())) == [*messages[:3], "Two", "lines"]


@pytest.mark.parametrize("width", [60, 72, 80, 100])
def test_a_message_wrapped_at_words_is_rejoined(width):
    assert cleaned(textwrap.fill(OOM_MESSAGE, width)) == [OOM_MESSAGE]


def test_lines_that_only_happen_to_be_equally_long_stay_apart():
    lines = [
        f"loaded shard {number} of the checkpoint from the disk into host memory".ljust(80, ".") for number in range(9)
    ]
    assert cleaned("\n".join(lines)) == lines


@pytest.mark.parametrize("follower", ["{{'loss': 0.{step}}}", "saved: {step}"])
def test_a_loop_whose_longest_line_has_one_width_is_not_taken_for_wrapped(follower):
    longest = [f"step {step} took the usual time, and sampled the usual number of tokens" for step in range(9)]
    text = "".join(f"{line}\n{follower.format(step=step)}\n" for step, line in enumerate(longest))
    hits = read(text, EVERY_LINE).hits
    assert [hit.place.text for hit in hits if hit.place.line % 2] == longest


def test_glued_messages_go_to_their_own_processes():
    logs = read("[rank0]: saving[rank1]: loading node-a:7:7 [0] init.cc:5 NCCL WARN Oops\n", EVERY_LINE)
    assert [(logs.process(hit).name, hit.place.text) for hit in logs.hits] == [
        ("rank 0", "saving"),
        ("rank 1", "loading"),
        ("pid 7 on node-a", "node-a:7:7 [0] init.cc:5 NCCL WARN Oops"),
    ]


@pytest.mark.parametrize("before", [1_000_000, 3 * limits.MIB + 65536 - 100, 5_000_000])
def test_an_error_in_a_huge_line_is_found_and_quoted(before):
    [hit] = read("x" * before + OOM_MESSAGE + "y" * 2_000_000 + "\n", OOM).hits
    assert OOM_MESSAGE in hit.place.text
    assert len(hit.place.text) <= limits.QUOTE_CHARS
    assert hit.place.line == 1


def test_a_hit_keeps_what_its_prefixes_said():
    line = "(Actor pid=9, ip=192.0.2.4) [rank2]:[E526 03:50:39.5 socket.cpp:1028] [c10d] Timed out"
    logs = read(
        f"{line} [repeated 3x across cluster]\n{line}\n(Other pid=1) x\n(Actor pid=9, ip=192.0.2.4) [rank2]: next",
        EVERY_LINE,
    )
    hit, process = logs.hits[0], logs.process(logs.hits[0])
    assert (hit.place.text, hit.count, hit.level, hit.origin) == ("[c10d] Timed out", 5, "error", "socket.cpp:1028")
    assert (hit.clock, hit.after) == (3 * 3600 + 50 * 60 + 39.5, ["[c10d] Timed out", "next"])
    assert (process.label, process.pid, process.host, process.rank) == ("Actor", 9, "192.0.2.4", 2)


@pytest.mark.parametrize(("key", "level"), [("levelname", "info"), ("severity", None)])
def test_a_json_records_level_is_believed_only_from_the_program_itself(key, level):
    assert read(json.dumps({key: "INFO", "message": "started"}), EVERY_LINE).hits[0].level == level


def test_json_that_is_data_is_not_unwrapped():
    assert not read(json.dumps({"text": "Traceback (most recent call last):\nValueError: x"})).exceptions


@pytest.mark.parametrize("prefix", [prefix for prefix in PREFIXES if "rank" not in prefix])
def test_a_prefix_does_not_hide_ranks(prefix):
    text = "[rank1]: KeyError: 1\n[rank0]: KeyError: 1\n[E ProcessGroupNCCL.cpp:475] [Rank 2] Watchdog\nDone\n"
    logs = read(prefixed(prefix, text), EVERY_LINE)
    assert [logs.process(hit).rank for hit in logs.hits] == [1, 0, 2, None]


def test_an_actors_rank_is_known_for_its_other_lines_too():
    logs = read("(Actor pid=9) Loading\n(Actor pid=9) [rank2]: KeyError: 1\n", EVERY_LINE)
    assert logs.process(logs.hits[0]).rank == 2


@pytest.mark.parametrize("width", [80, 100, 120, 132])
def test_a_frame_as_long_as_a_terminal_is_wide_does_not_swallow_its_code(width):
    frame = '  File "/' + '.py", line 77, in update'.rjust(width - 9, "x")
    assert "assert ret == 0" in cleaned(f"Traceback (most recent call last):\n{frame}\n    assert ret == 0\nKeyError\n")


def test_a_long_log_is_not_taken_for_a_paste_because_some_lines_have_a_usual_width():
    paste = FORMS["cut, among prose"](FAILURE).splitlines()
    steps = ["step done"] * (LONGEST_PASTE // 9)
    assert is_wrapped(paste + steps[: len(steps) // 2])
    assert not is_wrapped(paste + steps)
