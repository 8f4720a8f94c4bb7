// libnccl: each end of a ring link picks a transport alone, offers a buffer of that kind, and
// opens its neighbour's offer as if it were of the same kind. That is how mismatched settings fail.
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "nccl_sim.h"

#define SHM_SEND_SIZE 4096L
#define SHM_RECEIVE_SIZE 9637888L
#define SOCKET_GB_PER_S 2

typedef enum { P2P_CUMEM, P2P_IPC, SHM_CUMEM, SHM_FILE, NETWORK } Transport;

bool cumem_enabled(void) {
    static Setting setting = {"NCCL_CUMEM_ENABLE", -2};
    long value = setting_value(&setting);
    return value >= 0 ? value : value == -2 && since(19) && driver_api_version() >= 12000;
}

static bool host_cumem_enabled(void) {
    static Setting setting = {"NCCL_CUMEM_HOST_ENABLE", -1};
    if (!cumem_enabled() || !since(23) || driver_api_version() < 12020) return false;
    long value = setting_value(&setting);
    return value == -1 ? since(24) && driver_api_version() >= 12060 : value;
}

static const char *const path_names[] = {"LOC", "NVL", "NVB", "PIX", "PXB", "PXN", "PHB", "SYS"};

// The farthest path that the user allows P2P over, or -1 if they set none.
static int read_p2p_level(void) {
    static const Path numbered[] = {PATH_LOC, PATH_PIX, PATH_PXB, PATH_PHB, PATH_SYS};
    const char *disable = setting_text("NCCL_P2P_DISABLE"), *name = setting_text("NCCL_P2P_LEVEL") ?: "";
    int level = -1;
    if (disable && strtol(disable, NULL, 0) == 1) {
        if (since(23)) {
            info(LOG_ALL, "NCCL_P2P_DISABLE set by environment to 1");
            return PATH_LOC;
        }
        name = "LOC";
    }
    if (isdigit(*name)) level = atol(name) < (long)LENGTH(numbered) ? numbered[atol(name)] : PATH_SYS;
    for (size_t path = 0; path < LENGTH(path_names); path++)
        if (!strcmp(name, path_names[path])) level = path;
    if (level >= 0) info(LOG_ALL, "NCCL_P2P_LEVEL set by environment to %s", path_names[level]);
    return level;
}

static Path p2p_level(ncclComm_t comm) {
    static bool read;
    static int chosen;
    if (!read) chosen = read_p2p_level();
    read = true;
    if (chosen >= 0) return chosen;
    int local_ranks = 0;
    for (int rank = 0; rank < comm->self.ranks; rank++)
        local_ranks += comm->shared->peers[rank].host == comm->self.host;
    return !strcmp(node_text("cpu"), "amd") && (local_ranks <= 2 || !since(23)) ? PATH_SYS : PATH_PXB;
}

static ncclResult_t choose(ncclComm_t comm, const Peer *peer, Transport *transport) {
    static Setting shm_disable = {"NCCL_SHM_DISABLE", 0}, ignore_disabled = {"NCCL_IGNORE_DISABLED_P2P", 0};
    const Peer *self = &comm->self;
    *transport = NETWORK;
    if (self->host != peer->host || self->shm_device != peer->shm_device) return ncclSuccess;
    Path path = nvlinked(self->gpu, peer->gpu) ? PATH_NVL : pcie_path(self->gpu, peer->gpu);
    bool near = path <= p2p_level(comm);
    bool supported = p2p_between(self->gpu, peer->gpu) != P2P_UNSUPPORTED && self->slice == peer->slice;
    if (near && !supported && path == PATH_NVL && !setting_value(&ignore_disabled))
        return fail(ncclUnhandledCudaError, AT_NVLINK_NO_P2P,
                    "P2P is disabled between NVLINK connected GPUs %d and %d. This should not be the case given their "
                    "connectivity, and is probably due to a hardware issue. If you still want to proceed, you can set "
                    "NCCL_IGNORE_DISABLED_P2P=1.",
                    self->gpu, peer->gpu);
    if (near && supported) *transport = cumem_enabled() ? P2P_CUMEM : P2P_IPC;
    else if (setting_value(&shm_disable) != 1) *transport = host_cumem_enabled() ? SHM_CUMEM : SHM_FILE;
    return ncclSuccess;
}

const char *p2p_path(ncclComm_t comm, const Peer *a, const Peer *b) {
    Path path = nvlinked(a->gpu, b->gpu) ? PATH_NVL : pcie_path(a->gpu, b->gpu);
    bool supported = a != b && a->host == b->host && p2p_between(a->gpu, b->gpu) != P2P_UNSUPPORTED;
    return supported && path <= p2p_level(comm) ? path_names[path] : NULL;
}

static ncclResult_t segment_failure(const char *doing, const char *path, long size, int error) {
    if (!since(22))
        return fail(ncclSystemError, AT_SHM_SEGMENT, "Error while %s shared memory segment %s (size %ld)", doing, path,
                    size);
    return fail(ncclSystemError, AT_SHM_SEGMENT, "Error while %s shared memory segment %s (size %ld), error: %s (%d)",
                doing, path, size, strerror(error), error);
}

// Only a node's private /dev/shm is filled, so that no result depends on the machine's own.
static ncclResult_t create_segment(ncclComm_t comm, long size) {
    if (!node_int("shm_mib")) return ncclSuccess;
    char path[] = "/dev/shm/nccl-XXXXXX";
    int segment = mkostemp(path, O_CLOEXEC);
    if (segment < 0) return segment_failure("creating", path, size, errno);
    unlink(path);
    long with_counter = size + sizeof(int);
    if (!TEMP_FAILURE_RETRY(fallocate(segment, 0, 0, with_counter))) {
        comm->segments[comm->segment_count++] = segment;
        return ncclSuccess;
    }
    int error = errno;
    close(segment);
    if (!since(22)) fail(ncclSystemError, AT_SHM_EXTEND, "Error: failed to extend %s to %ld bytes", path, with_counter);
    else
        fail(ncclSystemError, AT_SHM_EXTEND, "Error: failed to extend %s to %ld bytes, error: %s (%d)", path,
             with_counter, strerror(error), error);
    return segment_failure("creating", path, size, error);
}

static void log_link(int channel, const Peer *from, const Peer *to, Transport transport, bool sending) {
    char link[64];
    snprintf(link, sizeof link, "%d[%d] -> %d[%d]", from->rank, from->gpu, to->rank, to->gpu);
    bool reads = nvlinked(from->gpu, to->gpu) && !strcmp(gpu_text(from->gpu, "capability"), "8.0");
    if (transport == NETWORK)
        info(LOG_INIT | LOG_NET, "Channel %02d/0 : %s [%s] via NET/Socket/0", channel, link,
             sending ? "send" : "receive");
    else if (sending && transport <= P2P_IPC)
        info(LOG_INIT | LOG_P2P, "Channel %02d/0 : %s via P2P/%s%s", channel, link,
             transport == P2P_IPC ? "IPC" : "CUMEM", reads ? "/read" : "");
    else if (sending)
        info(LOG_INIT | LOG_SHM, "Channel %02d : %s via SHM/direct%s", channel, link, since(30) ? "" : "/direct");
}

static ncclResult_t set_up(ncclComm_t comm, const Peer *peer, bool sending, Transport *transport) {
    TRY(choose(comm, peer, transport));
    for (int channel = 0; channel < CHANNELS; channel++) {
        if (*transport == SHM_FILE) TRY(create_segment(comm, sending ? SHM_SEND_SIZE : SHM_RECEIVE_SIZE));
        log_link(channel, sending ? &comm->self : peer, sending ? peer : &comm->self, *transport, sending);
    }
    if (sending)
        comm->shared->mailboxes[comm->self.rank].gb_per_s =
            *transport == NETWORK ? SOCKET_GB_PER_S : sim_path_speed(comm->self.gpu, peer->gpu, *transport <= P2P_IPC);
    comm->uses_network |= *transport == NETWORK;
    if (*transport <= P2P_IPC && p2p_between(comm->self.gpu, peer->gpu) != P2P_OK)
        comm->shared->mailboxes[comm->self.rank].broken_link = true;
    return ncclSuccess;
}

// A request that the neighbour cannot serve gets no reply.
static ncclResult_t wait_in_vain(int neighbour) {
    TEMP_FAILURE_RETRY(poll(&(struct pollfd){.fd = neighbour}, 1, -1));
    return peer_closed();
}

static ncclResult_t open_offer(ncclComm_t comm, Transport mine, Transport offered, int neighbour) {
    CUresult error;
    switch (mine) {
    case P2P_IPC:
        error = offered == mine ? injected_fault("cuIpcOpenMemHandle", comm->self.gpu) : CUDA_ERROR_INVALID_VALUE;
        if (!error) return ncclSuccess;
        runtime_failure(AT_IPC_OPEN, error);
        // The neighbour meanwhile asks this side's proxy to export a cuMem handle that it never made.
        if (offered == P2P_CUMEM) warn(AT_PROXY_EXPORT, "Cuda failure 1 'invalid argument'");
        return ncclUnhandledCudaError;
    case P2P_CUMEM:
        if (offered != mine) return wait_in_vain(neighbour);
        error = injected_fault("cuMemImportFromShareableHandle", comm->self.gpu);
        return error ? driver_failure(AT_CUMEM_IMPORT, error) : ncclSuccess;
    case SHM_FILE:
        // The bytes of a handle, read as a file name and a size.
        return offered == mine ? ncclSuccess : segment_failure("attaching to", "/dev/shm/nccl-\xd0\x1f\x8a", 0, ENOENT);
    case SHM_CUMEM:
        // An offer says whether it is a file, and this side honours that.
        return offered == mine || offered == SHM_FILE ? ncclSuccess : wait_in_vain(neighbour);
    default: return offered == mine ? ncclSuccess : wait_in_vain(neighbour);
    }
}

ncclResult_t connect_ring(ncclComm_t comm) {
    int rank = comm->self.rank, ranks = comm->self.ranks;
    if (comm->connected || ranks == 1) return ncclSuccess;
    Transport incoming, outgoing, from_previous, from_next;
    TRY(set_up(comm, &comm->shared->peers[(rank + ranks - 1) % ranks], false, &incoming));
    TRY(set_up(comm, &comm->shared->peers[(rank + 1) % ranks], true, &outgoing));
    TRY(exchange(comm->next, &outgoing, comm->previous, &from_previous, sizeof outgoing));
    TRY(exchange(comm->previous, &incoming, comm->next, &from_next, sizeof incoming));
    TRY(open_offer(comm, outgoing, from_next, comm->next));
    TRY(open_offer(comm, incoming, from_previous, comm->previous));
    TRY(ring_barrier(comm));
    comm->connected = true;
    info(LOG_INIT, "Connected all rings%s", since(24) ? ", use ring PXN 0 GDR 1" : "");
    return ncclSuccess;
}
