"""Messages that only look alarming."""

from ncclcheck.rules.base import Depth
from ncclcheck.rules.log_helpers.declaring import general
from ncclcheck.rules.message import message_rule

exit_noise = general(
    message_rule(
        "exit-noise",
        "Warnings that Python and torch print at any exit.",
        source="PyTorch c10d/ProcessGroupNCCL.cpp; Python's multiprocessing/resource_tracker.py.",
        messages=[
            r"destroy_process_group\(\) was not called before program exit",
            r"process group has NOT been destroyed before we destruct ProcessGroupNCCL",
            r"resource_tracker: There appear to be \d+ leaked \w+ objects",
            r"Producer process has been terminated before all shared CUDA tensors released",
        ],
        severity="note",
        confidence="proven",
        depth=Depth.AFTERMATH,
        title="The clean-up warnings at exit are not a failure",
        cause="They appear whenever a process ends without releasing its groups or shared objects, after a good run "
        "or a bad one. Calling torch.distributed.destroy_process_group() at the end silences torch's.",
        fixes=[],
        example="[rank0]:[W501 10:00:00.000 ProcessGroupNCCL.cpp:1496] Warning: WARNING: destroy_process_group() was "
        "not called before program exit, which can leak resources.\n",
        near_miss="Calling destroy_process_group()\n",
    )
)

ray_metrics = general(
    message_rule(
        "ray-metrics-noise",
        "Ray could not export its own metrics.",
        source="Ray's metrics exporter, whose message says what is lost.",
        messages=[
            r"Failed to establish connection to the (?:event\+)?metrics exporter agent",
            r"Export metrics to agent failed",
        ],
        severity="note",
        depth=Depth.AFTERMATH,
        title="Ray's errors about its metrics agent do not affect the job",
        cause="Only Ray's dashboard figures are lost. The agent is missing without ray[default], or is unreachable.",
        fixes=[],
        example="(raylet) main.cc:9: Failed to establish connection to the metrics exporter agent.\n",
        near_miss="Failed to establish connection to the GCS.\n",
    )
)

no_ipv6 = general(
    message_rule(
        "no-ipv6-noise",
        "torch tried IPv6 on a machine that has none.",
        source="PyTorch torch/csrc/distributed/c10d/socket.cpp.",
        messages=[r"\[c10d\] The \w+ socket cannot be initialized .*errno: 97 "],
        severity="note",
        depth=Depth.AFTERMATH,
        title="torch's warnings about an unsupported address family are not a failure",
        cause="It tries IPv6 first, and then uses IPv4.",
        fixes=[],
        example="[W socket.cpp:9] [c10d] The server socket cannot be initialized on [::]:29500 (errno: 97 - Address)\n",
        near_miss="[W socket.cpp:9] [c10d] The server socket has failed to bind to [::]:29500 (errno: 98 - Address)\n",
    )
)
