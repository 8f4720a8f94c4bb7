"""Nodes that never come, die or disagree, and connections from things that are not nodes."""

import signal
import subprocess
import sys
from select import select

import psutil
import pytest

from tests.cluster.network import MASTER_PORT, address, assert_quiet, errors, nodes, report_of, statuses
from tests.running import eventually

TCP_ONLY = ("doctor", "--only", "node-tcp")
STRAYS = """
import socket, sys
for junk in (b"GET / HTTP/1.1\\r\\n\\r\\n", b"\\0\\0\\0\\2{}", b"\\0\\0\\0\\0", b"\\0\\0\\0\\x09half"):
    socket.create_connection((sys.argv[1], int(sys.argv[2]))).sendall(junk)
"""
SILENT_SERVER = """
import socket, sys, time
listener = socket.create_server(("", int(sys.argv[1])))
print("listening", flush=True)
print(repr(listener.accept()[0].recv(100)), flush=True)
time.sleep(150)
"""


def runs_probe(process, script):
    try:
        children = psutil.Process(process.pid).children()
        return any(script in " ".join(child.cmdline()) for child in children if child.status() != "zombie")
    except psutil.NoSuchProcess:
        return False


def test_a_missing_node_is_named_and_the_others_are_tested(network):
    net = network(3)
    first, third = (net.start(node, *TCP_ONLY, "--join-timeout", 6) for node in (0, 2))
    result = report_of(first)
    assert_quiet(third)
    (finding,) = errors(result)
    assert (finding["id"], finding["title"]) == ("node-missing", "Node 1 never arrived")
    assert [node["facts"] is not None for node in nodes(result)] == [True, False, True]
    assert statuses(result)["node-tcp"] == "passed"


def test_without_the_first_node_the_others_report_for_themselves(network):
    result = report_of(network(3).start(2, *TCP_ONLY, "--join-timeout", 1))
    (finding,) = errors(result)
    assert finding["title"] == f"Node 0 ({address(0)}) never arrived"
    assert [node["state"] for node in nodes(result)] == ["missing", "unheard", "arrived"]
    assert nodes(result)[2]["facts"]["node"]["host"]["name"] == "gpu-c"


def test_a_node_killed_midway_keeps_what_it_had_found(network):
    net = network(2)
    first, second = (net.start(node, "doctor", "--only", "node-collective") for node in range(2))
    eventually(lambda: runs_probe(second, "collectives.py"))
    second.kill()
    result = report_of(first)
    (finding,) = errors(result)
    assert finding["title"] == "Node 1 (gpu-b) died midway"
    assert nodes(result)[1]["facts"]["node"]["host"]["name"] == "gpu-b"
    assert (statuses(result)["node-tcp"], statuses(result)["node-collective"]) == ("passed", "skipped")


def test_a_first_node_that_freezes_is_given_up(network):
    net = network(2)
    first, second = (net.start(node, "doctor", "--only", "node-collective", "--timeout", 2) for node in range(2))
    eventually(lambda: runs_probe(second, "collectives.py"))
    first.send_signal(signal.SIGSTOP)
    result = report_of(second)
    first.kill()
    (finding,) = errors(result)
    assert (finding["id"], finding["evidence"][0]["text"]) == ("node-lost", "nothing was heard from it for 8 s")
    assert nodes(result)[1]["facts"] is not None


def test_strays_and_a_taken_port_do_not_disturb_the_meeting(network):
    net = network(2)
    other_program = net.launch(0, [sys.executable, "-c", SILENT_SERVER, MASTER_PORT + 1])
    assert other_program.stdout.readline() == "listening\n"
    first = net.start(0, *TCP_ONLY)
    strays = net.inside(1, sys.executable, "-c", STRAYS, address(0), MASTER_PORT + 2)
    eventually(lambda: subprocess.run(strays, capture_output=True, check=False).returncode == 0)
    second = net.start(1, *TCP_ONLY)
    assert errors(report_of(first)) == []
    assert_quiet(second)
    assert other_program.stdout.readline() == "b''\n"


def test_a_node_with_a_bad_flag_leaves_the_telling_to_the_first(network):
    net = network(2)
    first = net.start(0, *TCP_ONLY, "--meet", ":31000")
    second = net.start(1, *TCP_ONLY, "--meet", "gpu-a:31000", "--python", "/no/such/python")
    (finding,) = errors(report_of(first))
    assert_quiet(second)
    assert finding["title"] == "Node 1 (gpu-b) could not take part"
    assert "/no/such/python" in finding["evidence"][0]["text"]


CROWD = """
from concurrent.futures import ThreadPoolExecutor
from ncclcheck.model.cluster import Member
from ncclcheck.cluster.wire.handshake import Identity
from ncclcheck.cluster.wire.hub import Hub
from ncclcheck.cluster.wire.meeting import join
from ncclcheck.cluster.wire.messages import Here, Roll

def hello(rank):
    return Identity("run", rank, 400, "doctor", "1", f"n{rank}", {})

hub = Hub(hello(0), [Member(rank=rank) for rank in range(400)], "127.0.0.1", [29501], 60)
with ThreadPoolExecutor(100) as pool:
    links = [hub.own_link, *pool.map(lambda rank: join("127.0.0.1", [29501], hello(rank), 60, 60), range(1, 400))]
hub.await_arrivals(1)
for link in links:
    link.send(Here())
print(len(hub.ask(dict.fromkeys(hub.present, Roll()), Here, 60)))
"""


def test_hundreds_of_nodes_are_heard(network):
    out, problems = network(1).launch(0, [sys.executable, "-c", CROWD]).communicate(timeout=120)
    assert (out, problems) == ("400\n", "")


def listening(net, node):
    return set(subprocess.check_output(net.inside(node, "ss", "-Hltn"), text=True).split()[3::5])


def test_every_listener_is_only_at_the_address_by_which_the_nodes_met(network):
    net = network(2)
    for node in range(2):
        net.add_dead_end(node, "public0")
    processes = [net.start(node, "doctor", "--only", "node-collective") for node in range(2)]
    seen = [set(), set()]
    while not select([processes[0].stdout], [], [], 0.05)[0]:
        for node in range(2):
            seen[node] |= listening(net, node)
    assert errors(report_of(processes[0])) == []
    assert {f"{address(0)}:{MASTER_PORT}", f"{address(0)}:{MASTER_PORT + 1}"} < seen[0]
    assert [{each.rpartition(":")[0] for each in own} for own in seen] == [{address(0)}, {address(1)}]


def test_a_first_node_that_knows_its_own_name_as_loopback_is_met(network):
    net = network(2)
    net.write_hosts(0, own_address="127.0.1.1")
    result = net.run(*TCP_ONLY, "--meet", "gpu-a")
    assert [finding["id"] for finding in errors(result)] == ["node-name-loopback"]
    assert statuses(result)["node-tcp"] == "passed"


def test_a_first_node_behind_nat_is_met(network):
    net = network(2)
    chain = "add chain ip nat out { type nat hook output priority -100; }"
    rule = f"add rule ip nat out ip daddr 10.77.0.200 dnat to {address(0)}"
    if subprocess.run(net.inside(1, "nft", f"add table ip nat; {chain}; {rule}"), check=False).returncode:
        pytest.skip("this kernel has no NAT")
    assert errors(net.run(*TCP_ONLY, "--meet", "10.77.0.200")) == []


def test_a_node_with_other_flags_is_told_so_and_named(network):
    net = network(2)
    first, second = net.start(0, *TCP_ONLY, "--join-timeout", 10), net.start(1, "doctor", "--quick")
    said = "it differs from the first node in --only and --quick"
    assert said in " ".join(second.communicate(timeout=60)[1].split())
    (finding,) = errors(report_of(first))
    assert (finding["title"], second.returncode) == ("Node 1 (gpu-b) could not take part", 2)
    assert said in finding["evidence"][0]["text"]


MANY_STRAYS = """
import socket, sys, time
target = sys.argv[1], int(sys.argv[2])
for _ in range(80):
    socket.create_connection(target).close()
silent = [socket.create_connection(target) for _ in range(80)]
print("connected", flush=True)
time.sleep(150)
"""


def test_more_strays_than_descriptors(network):
    net = network(2)
    first = net.start(0, *TCP_ONLY, before=("prlimit", "--nofile=64"))
    eventually(lambda: listening(net, 0))
    strays = net.launch(1, [sys.executable, "-c", MANY_STRAYS, address(0), MASTER_PORT + 1])
    assert strays.stdout.readline() == "connected\n"
    net.start(1, *TCP_ONLY)
    result = report_of(first)
    assert (errors(result), statuses(result)["node-tcp"]) == ([], "passed")
