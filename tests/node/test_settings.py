import ctypes

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ncclcheck.diagnosis.judging.judge import judge
from ncclcheck.model.node import RdmaPort
from ncclcheck.model.settings import as_nccl_reads
from ncclcheck.node.settings import proxies, read_nccl_conf, relevant_env
from ncclcheck.rules.group.sync.meaning import meaning
from ncclcheck.rules.node.machine.setting_names import FIRST_RELEASE, READ_BY_OTHERS
from tests.node.support import only_finding, spoilt, verdicts, write


def with_env(**env):
    return spoilt(node={"env": env})


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.text("0189xXaf+- \tM", max_size=8))
def test_numbers_are_read_as_the_c_library_reads_them(value):
    strtoll = ctypes.CDLL(None).strtoll
    strtoll.restype = ctypes.c_longlong
    assert as_nccl_reads(value) == strtoll(value.encode(), None, 0)


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("NCCL_P2P_DISABLED", {"NCCL_P2P_DISABLE": "1"}),
        ("NCCL_DISABLE_IB", {"NCCL_IB_DISABLE": "1"}),
        ("NCCL_CUMEM_DISABLE", {"NCCL_CUMEM_ENABLE": "0"}),
        ("NCCL_SOCKET_IF_NAME", {"NCCL_SOCKET_IFNAME": "1"}),
        ("NCCL_CUMEN_ENABLE", {"NCCL_CUMEM_ENABLE": "1"}),
        ("NCCL_DEUBG", {"NCCL_DEBUG": "1"}),
        ("nccl_debug", {"NCCL_DEBUG": "1"}),
    ],
)
def test_a_misspelt_name_is_corrected(name, meant):
    assert only_finding(with_env(**{name: "1"})).fixes[0].env == {name: None} | meant


def test_real_names_and_plugins_names_are_not_called_misspelt():
    plugins = ["NCCL_FASTRAK_IFNAME", "NCCL_TUNER_CONFIG_PATH", "NCCL_IB_SHARP_ENABLE", "NCCL_LIB_PATH", "NCCL_"]
    plugins.append("NCCL_IBEXT_DISABLE")
    facts = with_env(**dict.fromkeys([*FIRST_RELEASE, *READ_BY_OTHERS, *plugins], "0"))
    assert [finding.title for finding in judge(facts) if finding.id == "setting-misspelt"] == []


@pytest.mark.parametrize(("value", "fixed"), [("True", "1"), ('"1"', "1"), ("8M", "8388608"), ("lots", None)])
def test_a_value_that_is_not_a_number_is_rewritten(value, fixed):
    assert only_finding(with_env(NCCL_BUFFSIZE=value)).fixes[0].env == {"NCCL_BUFFSIZE": fixed}


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("NCCL_CUMEM_ENABLE", "false", None),
        ("NCCL_CUMEM_ENABLE", "1 # on", None),
        ("NCCL_CUMEM_ENABLE", "", None),
        ("NCCL_DEBUG", "INFO", None),
        ("NCCL_P2P_DISABLE", "0", None),
        ("NCCL_P2P_LEVEL", "NVL", None),
        ("NCCL_P2P_LEVEL", "LOC", "warning"),
        ("NCCL_SHM_DISABLE", "1", None),
        ("NCCL_IB_DISABLE", "1", None),
        ("NCCL_NET", "IB", "error"),
        ("NCCL_NET", "Socket", None),
        ("NCCL_ALGO", "Tree", "error"),
        ("NCCL_ALGO", "^Ring", "error"),
        ("NCCL_ALGO", "Tree,Ring", None),
        ("NCCL_ALGO", "allreduce:tree", None),
        ("NCCL_ALGO", "tree;broadcast:ring", None),
        ("NCCL_COMM_ID", "127.0.0.1:1", "warning"),
    ],
)
def test_harm_on_an_nvlink_node_without_rdma(name, value, expected):
    assert verdicts(with_env(**{name: value})) == ([f"{expected} setting-harmful"] if expected else [])


def test_harm_depends_on_the_node():
    assert verdicts(spoilt(node={"env": {"NCCL_P2P_DISABLE": "1"}, "links": []})) == []
    old = {"nccl": {"version": "2.21.5"}, "python": {"requirements": {}}}
    assert verdicts(spoilt(node={"env": {"NCCL_ALGO": "Tree"}}, **old)) == []


@pytest.mark.parametrize(
    ("value", "harmful"), [("mlx5", False), ("=mlx5_0:1", False), ("mlx5_0:2", True), ("^mlx", True)]
)
def test_an_adapter_filter_must_match_a_port(value, harmful):
    node = {"env": {"NCCL_IB_HCA": value}, "rdma_ports": [RdmaPort(device="mlx5_0", port=1, active=True)]}
    assert bool(verdicts(spoilt(node=node, limits={"memlock": -1}))) == harmful


def test_conf_files_are_read_as_nccl_reads_them(tmp_path):
    files = {"mine": "NCCL_A=1\nNCCL_A=2\n#NCCL_B=1\nexport NCCL_C= 3\n", "etc/nccl.conf": "NCCL_A=9\nNCCL_D=x=y"}
    values, sources = read_nccl_conf(write(tmp_path, files), {"NCCL_CONF_FILE": str(tmp_path / "mine")})
    assert values == {"NCCL_A": "1", "export NCCL_C": " 3", "NCCL_D": "x=y"}
    assert sources["NCCL_D"] == str(tmp_path / "etc/nccl.conf")


def test_a_files_line_is_deleted_not_unset_and_the_shell_overrides_it():
    conf = {"nccl_conf": {"export NCCL_DEBUG": "INFO"}, "nccl_conf_files": {"export NCCL_DEBUG": "/etc/nccl.conf"}}
    (fix,) = only_finding(spoilt(node=conf)).fixes
    assert fix.env == {"NCCL_DEBUG": "INFO"}
    assert "/etc/nccl.conf" in fix.text
    assert verdicts(spoilt(node={"nccl_conf": {"NCCL_P2P_DISABLE": "1"}, "env": {"NCCL_P2P_DISABLE": "0"}})) == []


def test_secrets_are_not_kept():
    env = {
        "VLLM_API_KEY": "hunter2",
        "HF_TOKEN": "hunter2",
        "VLLM_URL": "https://me:hunter2@host.invalid",
        "NCCL_IB_PKEY": "1",
        "NCCL_HOSTID": "\udcff",
        "http_proxy": "http://me:hun@ter2@proxy.invalid:1",
        "HTTPS_PROXY": "me:hunter2@proxy.invalid:2",
    }
    assert relevant_env(env) == {"VLLM_URL": "https://host.invalid", "NCCL_IB_PKEY": "1", "NCCL_HOSTID": "\ufffd"}
    assert proxies(env) == {"http_proxy": "http://proxy.invalid:1", "HTTPS_PROXY": "proxy.invalid:2"}


@pytest.mark.parametrize(("value", "number"), [("0x1", "1"), (" 01", "1"), ("0x0", "0"), ("true", "0")])
def test_the_sides_are_compared_by_the_number_that_nccl_reads(value, number):
    assert meaning("NCCL_P2P_DISABLE", value) == number
