"""What the rules about a running server share."""

from ncclcheck.model.report import Evidence, Fix
from ncclcheck.model.server import Reply

RESTART = Fix("Restart the server, and start no trainer on it before then.", "server")
READ_LOG = Fix("Read the server's log from that moment, or pass it to ncclcheck explain.", "server")
NATIVE_SERVER = 'VLLM_SERVER_DEV_MODE=1 vllm serve MODEL --weight-transfer-config \'{"backend":"nccl"}\''


def seen(reply: Reply) -> Evidence:
    return Evidence(reply.request, reply.outcome)
