import pytest

from ncclcheck.logs.inputs import LogInput
from ncclcheck.logs.reader import read_logs
from tests.logs.samples import collective, info, init, link, prefixed, read, read_files


def transports(communicator):
    return {member.rank: list(member.transports) for member in communicator.members}


def test_members_are_joined_across_files_and_late_links_go_to_the_newest_group():
    server = "".join(
        [
            init(1, 0, 2, "START", "0x1", "0xa"),
            link(1, 0, 1, "via SHM/direct/direct"),
            init(1, 0, 2, "COMPLETE", "0x1", "0xa"),
            init(1, 0, 3, "START", "0x2", "0xb"),
            init(1, 0, 3, "COMPLETE", "0x2", "0xb"),
            link(1, 0, 1, "via P2P/IPC/read", thread=50),
        ]
    )
    trainer = init(9, 2, 3, "START", "0x2") + link(9, 2, 0, "via P2P/CUMEM/read")
    logs = read_files({"server.log": server, "trainer.log": trainer})
    own, sync = logs.communicators
    assert (transports(own), transports(sync)) == ({0: ["SHM"]}, {0: ["P2P/IPC"], 2: ["P2P/CUMEM"]})
    assert [(logs.process(member).side, member.complete, member.bus_id) for member in sync.members] == [
        ("server", True, "7000"),
        ("trainer", False, "9000"),
    ]


@pytest.mark.parametrize(
    ("ends", "via", "transport"),
    [
        ((1, 0), "via P2P/direct pointer/read", "P2P/direct"),
        ((1, 0), "via SHM/direct", "SHM"),
        ((1, 0), "via direct shared memory", "SHM"),
        ((1, 0), "[send] via NET/Socket/0", "NET/Socket"),
        ((0, 1), "[receive] via NET/IB/3/GDRDMA", "NET/IB"),
        ((1, 0), "[send] via NET/AWS Libfabric/0", "NET/AWS Libfabric"),
    ],
)
def test_transports_are_normalised(ends, via, transport):
    assert transports(read(init(1, 1, 2, "START") + link(1, *ends, via)).communicators[0]) == {1: [transport]}


def test_old_nccl_names_its_communicator_only_after_its_links():
    text = "".join(
        link(pid, rank, 1 - rank, "via P2P/IPC")
        + info(pid, f"comm 0x7f rank {rank} nranks 2 cudaDev {rank} busId 1000 - Init COMPLETE")
        for rank, pid in enumerate((5, 6))
    )
    [communicator] = read(text).communicators
    assert (communicator.id, transports(communicator)) == (None, {0: ["P2P/IPC"], 1: ["P2P/IPC"]})


def test_a_headless_fragment_counts():
    [communicator] = read("ncclCommInitRank comm 0x62b7 rank 0 nranks 7 cudaDev 0 nvmlDev 0 busId 7000").communicators
    assert [(member.rank, member.size, member.bus_id) for member in communicator.members] == [(0, 7, "7000")]


def test_a_rank_used_twice_differs_from_a_log_given_twice():
    once = init(1, 0, 2, "START")
    assert len(read_files({"a": once, "b": once}).communicators[0].members) == 1
    assert len(read_files({"a": once, "b": init(2, 0, 2, "START")}).communicators[0].members) == 2


def test_splits_are_grouped_by_parent_and_colour():
    text = "".join(init(rank + 1, rank, 4, "COMPLETE") for rank in range(4))
    for rank in range(4):
        child = f"comm 0xc rank {rank % 2} nranks 2 cudaDev 0 nvmlDev 0 busId 1000"
        text += info(rank + 1, f"ncclCommSplit {child} parent 0x55a0 splitCount 1 color {rank // 2} key 0- Init START")
    logs = read(text)
    assert [[logs.process(m).rank for m in group.members] for group in logs.communicators[1:]] == [[0, 1], [2, 3]]


@pytest.mark.parametrize(
    "fields", ["commId 0x7b parent 0x55a0 childCount 1 color 0 key 0", "parent 0x55a0 color 0 key 0 commId 0x7b"]
)
def test_a_split_completes_whether_its_id_or_its_parent_comes_first(fields):
    text = "".join(init(rank + 1, rank, 2, "COMPLETE") for rank in range(2))
    for rank in range(2):
        child = f"comm 0xc rank {rank} nranks 2 cudaDev 0 nvmlDev 0 busId 1000"
        text += info(rank + 1, f"ncclCommSplit {child} {fields} - Init COMPLETE")
    _, split = read(text).communicators
    assert split.split
    assert [member.complete for member in split.members] == [True, True]


def test_an_impossible_size_makes_no_communicator():
    sizes = [
        [group.members[0].size for group in read(init(1, 0, n, "START")).communicators] for n in (131072, 999999999)
    ]
    assert sizes == [[131072], []]


def test_the_same_pid_on_two_hosts_is_two_processes_with_inferred_ranks():
    logs = read(init(7, 0, 2, "START", host="node-1") + init(7, 1, 2, "START", host="node-11"))
    assert [(p.host, p.rank, p.rank_inferred) for p in logs.processes] == [("node-1", 0, True), ("node-11", 1, True)]


def test_ranks_are_not_inferred_from_different_communicators():
    logs = read(init(1, 0, 2, "START", "0x1") + init(2, 0, 2, "START", "0x2"))
    assert [process.rank for process in logs.processes] == [None, None]


@pytest.mark.parametrize("prefix", ["", "(Actor pid=1) ", "2025-09-01T10:00:{second:02}.5Z "])
def test_collective_lines_are_counted_by_process_and_communicator(prefix):
    text = init(1, 0, 2, "COMPLETE") + collective(1) * 30 + collective(1, "Send") * 2
    text += info(1, "comm 0x55a0 rank 0 nranks 2 cudaDev 0 busId 7000 - Destroy COMPLETE")
    text += init(1, 0, 2, "COMPLETE", "0xdef") + collective(1) * 3 + collective(1, "Broadcast", 99)
    logs = read("".join(prefix.format(second=n) + line for n, line in enumerate(text.splitlines(keepends=True))))
    old, new = (communicator.members[0] for communicator in logs.communicators)
    assert logs.process(old).collectives == {"AllReduce": 33, "Send": 2, "Broadcast": 1}
    assert (old.collectives, old.ended, new.collectives) == (30, "destroy", 4)
    assert (new.last_collective.operation, new.last_collective.count) == ("Broadcast", 99)
    assert logs.sources[0].last_line == new.last_collective.place


def test_a_warning_glued_to_a_collective_line_is_not_skipped():
    logs = read(collective(1) * 3 + collective(1).rstrip() + " node-a:2:2 [1] proxy.cc:9 NCCL WARN Accept failed\n")
    assert [(warning.message, logs.process(warning).pid) for warning in logs.warnings] == [("Accept failed", 2)]


def test_warnings_in_each_form():
    text = "node-a:1:2 [0] transport/nvls.cc:254 (bind) NCCL WARN Failed to bind memory.\nThis is usually a fault.\n\n"
    text += prefixed("[rank1]: ", "ncclSystemError: System call failed.\nLast error:\nCall to listen failed")
    text += prefixed(
        "[rank2]: ", "ncclInternalError: Internal check failed.\nLast error:\n\nException raised from create"
    )
    direct, quoted = read(text).warnings
    assert (direct.file, direct.line, direct.function) == ("transport/nvls.cc", 254, "bind")
    assert direct.after == ["This is usually a fault."]
    assert (quoted.message, quoted.quoted, quoted.file) == ("Call to listen failed", True, None)


def test_what_nccl_says_of_its_version_settings_and_network():
    logs = read(
        "NCCL version 2.21.5+cuda12.4\n"
        + info(1, "cudaDriverVersion 12060")
        + info(1, "NCCL_SOCKET_IFNAME set by environment to eth0.100")
        + info(1, "NET/IB : Using [0]mlx5_0:1/IB [1]mlx5_1:1/RoCE [RO]; OOB eth0:192.0.2.1<0>")
        + info(1, "Using network IB")
        + info(2, "NCCL_IB_DISABLE set by environment to 1.")
        + info(2, "NET/IB : No device found.")
    )
    _, first, second = logs.processes
    assert (first.nccl_version, first.network, first.infiniband) == ("2.21.5", "IB", ["mlx5_0:1/IB", "mlx5_1:1/RoCE"])
    assert (first.settings, second.settings) == ({"NCCL_SOCKET_IFNAME": "eth0.100"}, {"NCCL_IB_DISABLE": "1"})
    assert (second.infiniband, logs.version("cuda-driver").value) == ([], "12.6")


def test_a_probes_side_and_check_are_taken_as_given():
    inputs = [LogInput.from_bytes("server", init(1, 0, 1, "START").encode(), "trainer", check) for check in "ab"]
    logs = read_logs(inputs, [])
    assert [(source.name, source.check) for source in logs.sources] == [("server", "a"), ("server (2)", "b")]
    assert ({process.side for process in logs.processes}, len(logs.communicators)) == ({"trainer"}, 2)


@pytest.mark.parametrize("prefix", ["", "2025-09-01T10:00:{second:02}.5Z "])
def test_counting_in_bulk_keeps_the_order_of_things(prefix):
    tuned = info(1, "AllReduce: 4096 Bytes -> Algo RING proto LL channel{Lo..Hi}={0..1}")
    text = collective(1) * 20 + "node-a:1:2 [0] a.cc:1 NCCL WARN Retrying\n" + (collective(1) + tuned) * 15
    logs = read("".join(prefix.format(second=n) + line for n, line in enumerate(text.splitlines(keepends=True))))
    [warning] = logs.warnings
    assert (warning.work_after, warning.after[1], len(warning.after)) == (15, tuned.strip(), 6)
    assert (logs.process(warning).last_line.line, logs.process(warning).last_line.text) == (51, tuned.strip())


def test_one_operation_on_several_communicators_is_counted_for_each():
    pointers = ["0xa", "0x1a", "0xa1"]
    text = "".join(init(1, 0, 2, "COMPLETE", pointer, pointer) for pointer in pointers)
    text += "".join(collective(1, pointer=pointer) * times for _ in range(9) for times, pointer in enumerate(pointers))
    assert [group.members[0].collectives for group in read(text).communicators] == [0, 9, 18]


def test_collective_lines_that_never_start_alike_are_all_counted():
    text = "".join(f"[{second}.000000] {collective(1)}" for second in range(600))
    assert read(text).processes[0].collectives == {"AllReduce": 600}
