"""The probes, in the order in which they run: each uses what those before it found."""

from ncclcheck.model.probes import COLLECTIVES_CHECK, CUSTOM_ALLREDUCE_CHECK, MAPPING_CHECK, P2P_CHECK
from ncclcheck.probing.gpus.collectives import probe_collectives
from ncclcheck.probing.gpus.custom_allreduce import probe_custom_allreduce
from ncclcheck.probing.gpus.mapping import probe_mapping
from ncclcheck.probing.gpus.p2p import probe_p2p
from ncclcheck.probing.probe import Probe

GPU_PROBES: tuple[Probe, ...] = (
    Probe(P2P_CHECK, probe_p2p),
    Probe(MAPPING_CHECK, probe_mapping, heeds_settings=True, uses_collectives=False),
    Probe(COLLECTIVES_CHECK, probe_collectives, heeds_settings=True),
    Probe(CUSTOM_ALLREDUCE_CHECK, probe_custom_allreduce),
)
