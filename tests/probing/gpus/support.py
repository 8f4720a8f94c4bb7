"""Runs the probes on a simulated node."""

import json
import subprocess
import sys
from pathlib import Path

import msgspec

from ncclcheck.model.report import Report
from tests.sim.nodes import on_node

DRIVE = Path(__file__).with_name("drive.py")


def probe(node, *only, **options):
    command = [sys.executable, DRIVE, json.dumps({"only": only or None, **options})]
    done = subprocess.run(on_node(node, *command) if node else command, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode()
    return msgspec.json.decode(done.stdout, type=Report)


def statuses(report):
    return {check.name: check.status for check in report.checks}


def serious(report):
    """But for the warning about the tests' own CPU torch, which every simulated node gives."""
    return [each.id for each in report.findings if each.severity != "note" and each.id != "torch-cpu-build"]


def finding(report, rule_id):
    (found,) = (each for each in report.findings if each.id == rule_id)
    return found


def both_sides(**env):
    return {"server_env": env, "trainer_env": env}


def tiny_model(folder, vocabulary=1000):
    """Its one large tensor takes 1 KiB for each word."""
    sizes = {"hidden_size": 512, "intermediate_size": 64, "num_attention_heads": 4, "num_hidden_layers": 1}
    config = {"model_type": "llama", "torch_dtype": "bfloat16", "tie_word_embeddings": True, "vocab_size": vocabulary}
    (folder / "config.json").write_text(json.dumps(config | sizes))
    return folder
