"""`doctor --ray` and `repro --ray`: the same run as under any launcher, started on each node by Ray."""

import dataclasses
import os
from pathlib import Path

import msgspec

from ncclcheck.cluster.job import Job
from ncclcheck.cluster.ray import start
from ncclcheck.cluster.ray.driver import RayRun, Spec, check_address, run_on_ray
from ncclcheck.cluster.results.judging import judge_cluster
from ncclcheck.cluster.results.report import cluster_report
from ncclcheck.diagnosis.judging.crashed import split_crashes
from ncclcheck.model.errors import UsageError
from ncclcheck.model.options import OnProgress, no_progress
from ncclcheck.model.report import Report
from ncclcheck.node.interpreter import choose_python
from ncclcheck.node.settings import relevant_env
from ncclcheck.rules.cluster.differences.wording import node_facts, some_of

SHARED_SETTINGS = ("NCCL_", "GLOO_", "TORCH_NCCL_", "VLLM_", "PYTORCH_")
AS_NAMED, AS_WORKERS = "named on the command line", "that of Ray's workers"
TIMEOUTS_OF_SILENCE = 30
"""A node has deadlines of its own. This one is for a process that has stopped altogether."""


def run_with_ray(address: str, job: Job, on_progress: OnProgress = no_progress) -> Report:
    check_address(address)
    options = job.options
    if options.launch:
        raise UsageError("--ray cannot take a launch script, which the other nodes lack. Give the layout as flags.")
    python, _ = choose_python(options.python)
    if options.model and os.path.exists(options.model):
        job = dataclasses.replace(job, options=dataclasses.replace(options, model=os.path.abspath(options.model)))
    spec = Spec(
        address=address,
        job=msgspec.json.encode(job, enc_hook=str).decode(),
        run_id=os.urandom(8).hex(),
        use_busy_gpus=options.use_busy_gpus,
        # For a client, the head first starts a process.
        connect=job.join_timeout if address.startswith("ray://") else options.timeout,
        start=job.join_timeout,
        silence=job.join_timeout + options.fix_timeout + TIMEOUTS_OF_SILENCE * options.timeout,
    )
    on_progress("importing Ray")
    run = run_on_ray(python, spec, Path(start.__file__), on_progress)
    return ray_report(run, job)


def ray_report(run: RayRun, job: Job) -> Report:
    report = _of_the_nodes(run, job)
    _add_what_ray_saw(report, run)
    if not job.options.server_python and not job.options.trainer_python:
        _name_the_pythons(report)
    return report


def _of_the_nodes(run: RayRun, job: Job) -> Report:
    reports = [msgspec.json.decode(node.report, type=Report) for node in run.nodes if node.report]
    if run.nodes[0].refusal or not reports:
        first = next((node for node in run.nodes if node.refusal), run.nodes[0])
        raise UsageError(first.refusal or f"No node of the Ray cluster could report. {first.host}: {first.failure}.")
    if run.nodes[0].report:
        return reports[0]
    # The first node was lost, so each of the others knows only its own results.
    clusters = [report.facts.cluster for report in reports if report.facts.cluster]
    for cluster in clusters:
        clusters[0].nodes[cluster.reporter] = cluster.nodes[cluster.reporter]
    clusters[0].reporter = 0  # The report is no longer of one node alone.
    for member, node in zip(clusters[0].nodes, run.nodes, strict=True):
        if member.state == "unheard" and node.failure:
            member.state, member.host = "died", node.host
    incomplete = any(report.status == "incomplete" for report in reports)
    return cluster_report(job.command, clusters[0], incomplete=incomplete)


def _add_what_ray_saw(report: Report, run: RayRun) -> None:
    assert report.facts.cluster
    for member, node in zip(report.facts.cluster.nodes, run.nodes, strict=True):
        member.detail = node.failure or member.detail
    if any(node.failure for node in run.nodes):
        report.findings, _ = split_crashes(judge_cluster(report.facts))

    sentences = [report.verdict]
    if run.left_out:
        sentences.append(f"Not checked, since Ray lists no GPU there: {_as_hosts(run.left_out)}.")
    if run.dead:
        sentences.append(f"Not checked, since Ray lists it as dead: {_as_hosts(run.dead)}.")
    if unshared := _only_in_this_shell(report):
        sentences.append(f"Ray's workers do not have this shell's {some_of(unshared)}.")
    report.verdict = " ".join(sentences)


def _as_hosts(names: list[str]) -> str:
    """The facts do not hold these, so redaction has only the word before each to know it by."""
    return some_of([f"host {name}" for name in names])


def _name_the_pythons(report: Report) -> None:
    """Each node was told to test its worker's own, as if by --python."""
    assert report.facts.cluster
    members = report.facts.cluster.nodes
    for check in [*report.checks, *(check for member in members for check in member.checks)]:
        check.detail = check.detail.replace(f"({AS_NAMED})", f"({AS_WORKERS})")
    for facts in [report.facts, *node_facts(report.facts).values()]:
        for python in facts.interpreters.values():
            python.reason = AS_WORKERS


def _only_in_this_shell(report: Report) -> list[str]:
    environments = [facts.node.env for facts in node_facts(report.facts).values() if facts.node]
    ours = {name: value for name, value in relevant_env(os.environ).items() if name.startswith(SHARED_SETTINGS)}
    return [name for name, value in ours.items() if all(env.get(name) != value for env in environments)]
