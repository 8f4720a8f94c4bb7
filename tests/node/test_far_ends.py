"""The NVLinks between two GPUs, where the far ends of their other links cannot be seen."""

import json
from types import SimpleNamespace

from ncclcheck.node.scripts.nvml_reader import Reader, read_links


def test_links_to_the_hidden_gpus_of_a_board_without_a_switch_join_no_pair(capsys):
    reader = Reader(SimpleNamespace(nvmlDeviceGetP2PStatus=lambda *_: 0))
    ends = {0: ["b"] * 6 + ["unseen"] * 12, 1: ["a"] * 6 + ["unseen"] * 12}
    read_links(reader, {0: "first", 1: "second"}, {0: "a", 1: "b"}, ends)
    assert json.loads(capsys.readouterr().out.splitlines()[-1])["link"]["nvlinks"] == 6
