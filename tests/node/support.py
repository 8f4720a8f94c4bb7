"""Facts for a healthy node, to be spoilt one field at a time, and files for a root."""

import itertools

from msgspec.structs import replace

from ncclcheck.diagnosis.judging.judge import judge
from ncclcheck.model.facts import Facts
from ncclcheck.model.node import Driver, Gpu, Host, Interface, Interpreter, Library, Limits, Link, Node

GIB = 1 << 30
WHEEL = Library(path="/venv/nvidia/nccl/lib/libnccl.so.2", version="2.26.2", cuda="12.2", origin="wheel")


def healthy():
    gpus = [
        Gpu(
            index=index,
            cuda_index=index,
            uuid=f"GPU-{index}abc",
            name="A100",
            capability=(8, 0),
            total_bytes=80 * GIB,
            used_bytes=0,
            nvlinks=12,
            nvswitch=True,
            pcie_width=16,
            pcie_max_width=16,
        )
        for index in range(4)
    ]
    node = Node(
        surveyed=True,
        has_nvidia_device=True,
        gpus=gpus,
        links=[Link(a=a, b=b, kind="NVLink", nvlinks=12, p2p="ok") for a, b in itertools.combinations(range(4), 2)],
        driver=Driver(version="550.90.07", cuda="12.4"),
        interfaces=[Interface(name="eth0", up=True, addresses=["192.0.2.1"])],
        host=Host(name="box", resolved="hosts", addresses=["192.0.2.1"], container="docker"),
        # As an ordinary container has them.
        limits=Limits(
            shm_bytes=GIB,
            shm_free_bytes=GIB,
            memlock=65536,
            memlock_hard=65536,
            open_files=1048576,
            open_files_hard=1048576,
            pidfd_getfd="EPERM",
        ),
    )
    python = Interpreter(
        path="/venv/bin/python",
        reason="the active virtualenv",
        python_version="3.11.7",
        packages={"torch": "2.7.1+cu126", "vllm": "0.10.1.1", "nvidia-nccl-cu12": "2.26.2"},
        requirements={"vllm": ["torch==2.7.1"], "torch": ['nvidia-nccl-cu12==2.26.2; platform_system == "Linux"']},
        torch_cuda="12.6",
        libnccl=WHEEL,
        torch_libnccl=WHEEL,
        libnccls=[WHEEL],
    )
    return Facts(node=node, interpreters={"server": python, "trainer": python})


def change(struct, **fields):
    for name, value in fields.items():
        setattr(struct, name, value)


def spoilt(node=None, gpu=None, every_gpu=None, driver=None, limits=None, host=None, python=None, nccl=None):
    """Healthy facts with some fields changed. `gpu` is GPU 1, and `nccl` the library that torch loads."""
    facts = healthy()
    interpreter = facts.interpreters["server"]
    library = replace(WHEEL, **(nccl or {}))
    change(interpreter, libnccl=library, torch_libnccl=library, libnccls=[library])
    parts = [(one, every_gpu) for one in facts.node.gpus]
    parts += [(facts.node.gpus[1], gpu), (facts.node.driver, driver), (facts.node.limits, limits)]
    for struct, fields in [*parts, (facts.node.host, host), (facts.node, node), (interpreter, python)]:
        change(struct, **(fields or {}))
    return facts


def verdicts(facts):
    return [f"{finding.severity} {finding.id}" for finding in judge(facts)]


def only_finding(facts):
    (finding,) = judge(facts)
    return finding


def write(root, files):
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return root
