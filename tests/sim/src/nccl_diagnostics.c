// libnccl: the report of NCCL_RUN_DIAGNOSTICS=1 on one host, in the words of 2.32.7.
#include <stdio.h>
#include <unistd.h>

#include "nccl_sim.h"

// The report goes to standard output, whatever NCCL_DEBUG says.
#define REPORT(format, ...) dprintf(STDOUT_FILENO, "%s:%d NCCL DIAG " format "\n", host, getpid(), ##__VA_ARGS__)

static void log_mismatch(const Peer *source, const Peer *target, const char *path) {
    info(LOG_DIAG,
         "P2P write mismatch srcRank=%d srcCudaDev=%d srcNvmlDev=%d dstRank=%d dstCudaDev=%d dstNvmlDev=%d path=%s "
         "handle=%s expected=0x%016x got=0x%016x verify=0x%016x; inspect the affected GPU pair with 'nvidia-smi topo "
         "-m' and the applicable 'nvidia-smi topo -p2p' check",
         source->rank, source->gpu, source->gpu, target->rank, target->gpu, target->gpu, path,
         source->cumem ? "CUMEM_POSIX_FD" : "LEGACY_CUDA_IPC", source->rank + 1, 0, 0);
}

// It is collective, so a rank that runs it waits for one that does not.
ncclResult_t run_diagnostics(ncclComm_t comm) {
    static Setting wanted = {"NCCL_RUN_DIAGNOSTICS", 0};
    if (!since(31) || !setting_value(&wanted)) return ncclSuccess;
    comm->shared->diagnosing++;
    while (comm->shared->diagnosing < comm->self.ranks) usleep(10000);
    if (comm->self.rank) return ncclSuccess;

    char host[256] = "";
    gethostname(host, sizeof host - 1);
    REPORT("=== NCCL Diagnostics ===");
    REPORT("[OK] net bw: skipped (single host or no network transport)");
    int tested = 0, passed = 0;
    const Peer *peers = comm->shared->peers, *end = peers + comm->self.ranks;
    for (const Peer *source = peers; source < end; source++)
        for (const Peer *target = peers; target < end; target++) {
            const char *path = p2p_path(comm, source, target);
            if (!path) continue;
            tested++;
            if (p2p_between(source->gpu, target->gpu) == P2P_OK) passed++;
            else log_mismatch(source, target, path);
        }
    if (passed < tested) REPORT("[INFO] p2p: only %d/%d GPU-to-GPU peer accesses passed verification", passed, tested);
    else if (tested)
        REPORT("[OK]   p2p: verified P2P access in both directions between every GPU pair (%d peer accesses)", tested);
    REPORT("NCCL diagnostics completed in 0.0 ms across %d ranks", comm->self.ranks);
    return ncclSuccess;
}
