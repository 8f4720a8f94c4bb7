"""A log that is skimmed gives the same facts as one whose every line is read in full."""

import json
import math
import random
import textwrap

import msgspec
import pytest

from ncclcheck.logs import limits
from ncclcheck.logs.inputs import LogInput
from ncclcheck.logs.reader import read_logs
from ncclcheck.logs.text import TextReader
from ncclcheck.model.logs import Signature
from ncclcheck.rules.catalogue import all_signatures
from ncclcheck.rules.samples import all_samples
from tests.logs.samples import FAILURE, collective, init, link, prefixed, traceback

USUAL_PREFIXES = [
    "",
    "\x1b[36m(WorkerDict pid=41{n})\x1b[0m ",
    "[rank{n}]: ",
    "(Worker_TP{n} pid=52{n}) INFO 04-22 19:{clock} [logger.py:43] ",
    "(EngineCore pid=600) ERROR 04-22 19:{clock} [core.py:291] ",
]
OTHER_PREFIXES = [
    "[2025-04-22 19:{clock} TP{n}] ",
    "2025-04-22T19:{clock}.123456Z trainer-{n}  | [rank{n}]: ",
    "2025-04-22 19:{clock},5{n}7 - trainer - WARNING - ",
    "{n}: W0422 19:{clock}.110000 3519485 run.py:792] ",
    "[19:{clock}] INFO     ",
]
ORDINARY = [
    "So the sum of the first {step} terms is what we need.",
    "Received request cmpl-{step:032x}: params: SamplingParams(n=1, temperature=1.0)",
    "Then (a) Janet\u2019s ducks lay {step} eggs \u2014 每天.",
    "[response] {step}",
    "            and then divide by {step}",
    "\\]",
    "",
    'INFO:     127.0.0.1:{step} - "GET /health HTTP/1.1" 200 OK',
    "node-a:90{n}:91{n} [{n}] NCCL INFO Trees [0] 1/-1/-1->{step}->-1",
]
WORK = [
    "step:{step} - training/rollout_probs_diff_mean:0.00{n} - critic/rewards/mean:0.5 - timing_s/step:3{n}.1",
    "{{'loss': 0.{step}, 'step_time': 1.{n}, 'epoch': 0.{step:06}}}",
    "\r {n}%|█▏   | {step}/99999 [00:31<03:47,  2.58s/it]\r    \r {n}%|█▏   | {step}1/99999 [00:31<03:47,  2.58s/it]",
    'INFO:     127.0.0.1:{step} - "POST /generate/ HTTP/1.1" 200 OK',
    "(a) An answer that looks like a prefix",
    "\r".join(["", *(f"Map (num_proc=2): {at}%|█ | {at // 2}/9 [00:01<00:02,  9 examples/s]" for at in range(6))]),
    "INFO:     ",
    "[Rank {n}] Saving checkpoint {step}",
    "node-a:90{n}:91{n} [{n}] NCCL INFO AllReduce: 1024 Bytes -> Algo RING proto SIMPLE time 1.{step}",
]
DISGUISES = [
    lambda line: line,
    lambda line: f"{line[:9]}\x1b[1;31m{line[9:]}\x1b[0m",
    lambda line: f"{line[:9]}^[[1;31m{line[9:]}^[[0m",
    lambda line: json.dumps({"log": line + "\n"}).replace("e", "\\u0065"),
    lambda line: f" 10%|█    | 1/10 [00:31<03:47,  2.58s/it]{line}",
    lambda line: f"Loading\r{line}\r",
    lambda line: f"some words[rank7]: {line}",
    lambda line: f"{line} [repeated 3x across cluster]",
    lambda line: line.replace(" ", "\xa0").replace("'", "\u2019"),
]


@pytest.fixture(autouse=True)
def as_if_long(monkeypatch):
    monkeypatch.setattr(limits, "CHUNK_BYTES", 30_000)
    monkeypatch.setattr(limits, "BATCH_BYTES", 90_000)
    monkeypatch.setattr(limits, "SHAPES_TO_SCAN", 200)


def texts_of_samples():
    samples = (sample for own in all_samples().values() for sample in own)
    return list(dict.fromkeys(text for each in samples for text in (each.message, each.example) if text))


def buried(texts, prefixes, disguises):
    """Each text is written by one process, while it and others go on with their work."""
    chance, lines = random.Random(7), []

    def filled(template):
        step = len(lines)
        return template.format(n=chance.randrange(4), step=step, clock=f"{step // 3000:02}:{step // 50 % 60:02}")

    def add_filler(count):
        for _ in range(count):
            lines.append(filled(chance.choice(prefixes) + chance.choice(WORK if chance.random() < 0.1 else ORDINARY)))

    for text in texts:
        prefix, disguise = filled(chance.choice(prefixes)), chance.choice(disguises)
        for line in text.splitlines():
            lines.append(prefix + disguise(line))
            add_filler(chance.random() < 0.1)
        add_filler(chance.choice([1, 1, 1, 1, 12]))
        if chance.random() < 0.4:
            calm = [each for each in chance.sample(prefixes, 2) if "ERROR" not in each]
            lines += [filled(chance.choice(calm) + chance.choice(ORDINARY[:-1])) for _ in range(25)]
    return lines


def read_both_ways(data, signatures):
    skimmed, whole = (read_logs([LogInput.from_bytes("run.log", data)], signatures, at) for at in (0, math.inf))
    for name, expected in msgspec.structs.asdict(whole).items():
        assert getattr(skimmed, name) == expected, name
    return skimmed


def test_every_patterns_sample_is_found_among_ordinary_lines():
    signatures = all_signatures()
    logs = read_both_ways("\n".join(buried(texts_of_samples(), USUAL_PREFIXES, DISGUISES[:1])).encode(), signatures)
    assert len({hit.signature for hit in logs.hits}) > 0.95 * len(signatures)
    assert logs.training


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("prefixes", [USUAL_PREFIXES, USUAL_PREFIXES + OTHER_PREFIXES], ids=["usual", "other"])
def test_no_disguise_hides_a_line(prefixes, encoding):
    texts = random.Random(encoding).sample(texts_of_samples(), 150)
    logs = read_both_ways("\r\n".join(buried(texts, prefixes, DISGUISES)).encode(encoding), all_signatures())
    assert len(logs.hits) > 100


def test_a_log_that_a_terminal_wrapped():
    lines = buried(texts_of_samples()[::20], USUAL_PREFIXES[3:], DISGUISES[:1])
    wrapped = (part for line in lines for part in textwrap.wrap(line, 80, drop_whitespace=False))
    cut = (line[at : at + 80] for line in lines for at in range(0, len(line), 80))
    read_both_ways("\n".join(wrapped).encode(), all_signatures())
    assert len(read_both_ways("\n".join(cut).encode(), all_signatures()).hits) > 50


def test_an_ordinary_line_still_leads_a_traceback_and_ends_its_process():
    lines = [
        *(f"(Worker pid={pid}) Loaded shard {shard}" for shard in range(99) for pid in (1, 2)),
        "(Worker pid=2) -----",
        "(Worker pid=1) Traceback (most recent call last):",
        '(Worker pid=1)   File "a.py", line 1, in <module>',
        "(Worker pid=1) ValueError: no",
    ]
    logs = read_both_ways("\n".join(lines).encode(), all_signatures())
    assert logs.exceptions[0].lead == "Loaded shard 98"
    assert [(each.pid, each.last_line.line) for each in logs.processes] == [(1, 202), (2, 198)]


def test_a_log_of_too_many_processes_is_read_in_full_from_there_on(monkeypatch):
    monkeypatch.setattr(limits, "SKIMMED_WRITERS", 50)
    ranks = [*[0, 1] * 3000, *list(range(60)) * 100]
    logs = read_both_ways("".join(f"[rank{rank}]: fell over\n" for rank in ranks).encode(), [Signature("x", "fell")])
    assert (len(logs.processes), sum(hit.count for hit in logs.hits)) == (60, len(ranks))


def test_a_pattern_with_no_fixed_words(monkeypatch):
    monkeypatch.setattr(limits, "SHAPES_TO_SCAN", 0)
    logs = read_both_ways("plain\nplain\né 12\nplain\n".encode(), [Signature("short", r"^\pL \d{1,3}$")])
    assert [hit.place.line for hit in logs.hits] == [3]


def healthy(steps, start=0):
    """No two steps have the same numbers, and each has a warning, an exception that was got over, and prose."""
    chance, words = random.Random(start), ["so", "the", "sum", "is", "what", "you", "must", "know", "now"]
    for step in range(start, start + steps):
        rank, clock = f"[rank{step % 12}]: ", f"04-22 19:{step // 60 % 60:02}:{step % 60:02}"
        yield f"(Task pid=7) step:{step} - training/rollout_probs_diff_mean:{chance.random() / 99} - reward:0.5\n"
        yield f"\r {step % 100}%|█▏ | {step}/99999 [00:31<03:47, 2.58s/it]\r   \r{{'loss': 0.{step}, 'step_time': 3}}\n"
        yield f'(Api pid=8) INFO:     10.0.0.1:{step} - "POST /v1/completions HTTP/1.1" 200 OK\n'
        yield f"(Api pid=8) INFO {clock} [loggers.py:1] Avg generation throughput: {step % 7 * step}.0 tokens/s\n"
        yield f"(Task pid=7) {' '.join(chance.choices(words, k=12))}\n"
        yield f"[2025-{clock}] node-a:70:90 [0] misc/socket.cc:9 NCCL WARN Retrying\n" + collective(70, count=step)
        yield prefixed(rank, f"WARNING {clock} [a.py:1] Retry failed\n" + traceback("ValueError: no", top="retry"))


def test_copies_are_counted_and_few_are_read(monkeypatch):
    read, read_line = [], TextReader.read_line
    monkeypatch.setattr(limits, "BATCH_BYTES", 600_000)
    monkeypatch.setattr(TextReader, "read_line", lambda *a, **k: read.append(a[1]) or read_line(*a, **k))
    logs = read_both_ways("".join([*healthy(900), FAILURE, *healthy(900, 900)]).encode(), all_signatures())
    assert logs.warnings[0].count == sum(each.count for each in logs.exceptions if each.type == "ValueError") == 1800
    assert [series.readings for run in logs.training for series in run.series] == [1800]
    assert "torch.OutOfMemoryError" in {each.type for each in logs.exceptions}
    assert len(read) - logs.sources[0].lines < logs.sources[0].lines / 8


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        ('INFO: 1.2.3.4:{n} - "POST /update_weights HTTP/1.1" 200 OK', '"POST /update_weights HTTP/1.1" 404 OK'),
        ("[{n}.000000] NVRM: Xid (PCI:0000:19:00): 13, pid=1, Ch 0f", "NVRM: Xid (PCI:0000:19:00): 79, pid=1, Ch 0f"),
        ("# Out of bounds values : 0 FAILED", "# Out of bounds values : 12 FAILED"),
        ("exitcode  : 1 (pid: 5)", "exitcode  : -9 (pid: 5)"),
        ("[rank1]: ValueError: no", "[rank1234]: ValueError: no"),
    ],
)
def test_a_line_that_differs_only_in_a_number_is_found(usual, odd):
    lines = [usual.format(n=n) for n in range(600)]
    lines[300] = usual.format(n=300).partition(odd[:5])[0] + odd
    logs = read_both_ways("\n".join(lines).encode(), all_signatures())
    assert 301 in {event.place.line for event in (*logs.hits, *logs.exits, *logs.exceptions)}


def test_a_known_exception_from_another_place_is_found():
    caught, fatal = (traceback("ValueError: no", top) + "{'loss': 1}\n" for top in ("retry", "<module>"))
    logs = read_both_ways((caught * 200 + fatal + caught * 200).encode(), [])
    assert [(each.count, each.uncaught) for each in logs.exceptions] == [(400, False), (1, True)]


def test_collectives_go_to_the_communicator_that_had_the_address_then():
    def life(comm_id, calls):
        return init(1, 0, 2, "START", comm_id) + link(1, 0, 1, "via SHM") + collective(1) * calls

    logs = read_both_ways((life("0xa", 1500) + life("0xb", 7) + life("0xc", 1500)).encode(), [])
    members = [group.members[0] for group in logs.communicators]
    assert [(each.collectives, *each.transports) for each in members] == [(1500, "SHM"), (7, "SHM"), (1500, "SHM")]


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ("Sleep mode freed 1 GiB memory, 2 GiB memory is still in use.", None),
        ("[rank-1]: ValueError: no", "[rank1]: ValueError: no"),
        ("node-a:1:2 [0.5] NCCL INFO Trees", "node-a:1:2 [0] NCCL INFO Trees"),
        ("node-a:1:2 [0] NCCL INFO Trees", "[rank3]:node-a:1:2 [0] NCCL INFO Trees"),
    ],
)
def test_the_first_line_of_a_shape_hides_no_later_one(first, later):
    later = later or "Sleep mode freed 0.00 GiB memory, 60.10 GiB memory is still in use."
    logs = read_both_ways("\n".join([first] * 50 + [later] + [first] * 50).encode(), all_signatures())
    assert logs.hits or any(each.pid or each.rank for each in logs.processes)


def test_a_launch_has_the_export_that_came_last_before_it():
    flips = "export NCCL_P2P_DISABLE=0\nhi\nexport NCCL_P2P_DISABLE=1\nhi\n" * 50
    text = flips + "export NCCL_P2P_DISABLE=0\nvllm serve m --tensor-parallel-size 4\nhi\n" + flips
    assert read_both_ways(text.encode(), []).launches[0].place.text.startswith("NCCL_P2P_DISABLE=0 vllm")


def test_an_inner_prefix_that_at_first_agrees_with_the_outer_one():
    lines = [f"[rank1]: [rank{rank}]: fell over" for rank in [1, 0, 3, 2] * 20]
    logs = read_both_ways("\n".join(lines).encode(), [Signature("x", "fell")])
    assert [hit.count for hit in logs.hits] == [20] * 4


def test_the_last_bar_is_found_under_an_engines_step():
    bar, step = (
        "\r 10%|█ | {}/99 [00:31<03:47,  2.58s/it]",
        "INFO 07-11 23:56:43 [a.py:1] Successfully reset prefix cache",
    )
    lines = [step, bar.format(1), bar.format(2) + step, step, *["{'loss': 1}"] * 20]
    assert read_both_ways("\n".join(lines).encode(), all_signatures()).sources[0].last_progress.line == 3


def ray_crash(actor):
    """Ray prefixes only the first line."""
    return f"({actor}) Traceback (most recent call last):\n" + traceback("ValueError: no").partition("\n")[2]


def with_a_bar_on_a_frame():
    lines = prefixed("[rank1]: ", traceback("ValueError: no")).splitlines(keepends=True)
    return "".join([*lines[:-1], "Map:  49%|█ | 49/100 [02:20<01:05, 1 examples/s]" + lines[-1]])


STEPS = "{'loss': 1}\n" * 7
LONG = traceback("ValueError: no") + "and more\n" * 5
CHAINED = "\nDuring handling of the above exception, another exception occurred:\n\n" + traceback("KeyError: 1")
CRASHES = {
    "two actors": [ray_crash("Actor pid=1"), ray_crash("Actor pid=2"), "(Actor pid=1) hello\n"],
    "two actors that go on": [
        ray_crash(f"A pid={pid}") + prefixed(f"(A pid={pid}) ", STEPS) + STEPS * 4 for pid in (1, 2)
    ],
    "alone or as a cause": [LONG + STEPS, LONG + CHAINED + STEPS],
    "behind a bar": [with_a_bar_on_a_frame(), "[rank1]: NCCL WARN Retrying\n", prefixed("[rank1]: ", STEPS)],
    "rare writers": [prefixed(f"[rank{rank}]: ", traceback("ValueError: no")) for rank in range(9)] + [STEPS * 9],
    "shared lines": [traceback("ValueError: no"), "  8 of 9 done " + collective(70), collective(70) * 9, STEPS],
}


@pytest.mark.parametrize("batch", [1100, 4300, 17_000, 500_000])
@pytest.mark.parametrize("kind", CRASHES)
def test_crashes_are_counted_wherever_a_batch_ends(kind, batch, monkeypatch):
    monkeypatch.setattr(limits, "CHUNK_BYTES", 1000)
    monkeypatch.setattr(limits, "BATCH_BYTES", batch)
    text = "".join(random.Random(batch).choices(CRASHES[kind], k=600))
    logs = read_both_ways(text.encode(), all_signatures())
    assert sum(each.count for each in logs.exceptions if each.type == "ValueError") == text.count("ValueError: no")


def test_a_long_run_of_collectives_is_read_only_at_its_ends(monkeypatch):
    read, read_line = [], TextReader.read_line
    monkeypatch.setattr(TextReader, "read_line", lambda *a, **k: read.append(a[1]) or read_line(*a, **k))
    start = "".join(init(pid, pid - 1, 2, "START", "0xa") for pid in (1, 2))
    text = start + (collective(1) + collective(2)) * 6000
    logs = read_logs([LogInput.from_bytes("run.log", text.encode())], [], 0)
    assert [member.collectives for member in logs.communicators[0].members] == [6000, 6000]
    assert [number for number in read if 2000 < number < 11_000] == []
