// Shared by the parts of the libnccl stand-in.
#pragma once
#include <nccl.h>
#include <stdatomic.h>

#include "cuda_sim.h"

#define MAX_RANKS 32
#define CHANNELS 2
#define SLOTS 4
#define SLOT_SIZE MIB

typedef enum {
    AT_NO_INTERFACE,
    AT_WORLD_SIZE,
    AT_RANK_TWICE,
    AT_GET_DEVICE,
    AT_FIRST_USE,
    AT_INVALID_RANK,
    AT_VERSIONS,
    AT_DUPLICATE_GPU,
    AT_NVML_INIT,
    AT_NVML_HANDLE,
    AT_NO_NETWORK,
    AT_NVLINK_NO_P2P,
    AT_IPC_OPEN,
    AT_CUMEM_IMPORT,
    AT_SHM_EXTEND,
    AT_SHM_SEGMENT,
    AT_CONNECT,
    AT_PEER_CLOSED,
    AT_NULL_ARGUMENT,
    AT_INVALID_ROOT,
    AT_INVALID_TYPE,
    AT_INVALID_OP,
    AT_LAUNCH,
    AT_PROXY_EXPORT,
    AT_RMA_SOCKET,
} Site;

typedef enum {
    LOG_INIT = 1,
    LOG_P2P = 2,
    LOG_SHM = 4,
    LOG_NET = 8,
    LOG_ENV = 16,
    LOG_BOOTSTRAP = 32,
    LOG_DIAG = 64,
    LOG_ALL = ~0
} Subsystem;

// An integer setting. NCCL reads each once in a process, when it first needs it.
typedef struct {
    const char *name;
    long value;
    bool read;
} Setting;

// What a rank tells the others when it checks in.
typedef struct {
    int rank, ranks, version, gpu, slice;
    uint64_t host, shm_device;
    bool cumem;
} Peer;

// A rank's part of the memory that the whole communicator maps. The counters count steps, and a
// step moves at most one slot.
typedef struct {
    _Atomic uint64_t posted, reduced, done;
    _Atomic bool broken_link;
    double gb_per_s;  // of its link to the next rank
    size_t sizes[SLOTS];
    size_t zeros[SLOTS];  // in a call's first step: the message's size if it holds only zeros, else 0
    _Alignas(64) char slots[SLOTS][SLOT_SIZE];
} Mailbox;

typedef struct {
    _Atomic uint32_t changes;  // the futex that every wait sleeps on
    _Atomic int diagnosing;
    Peer peers[MAX_RANKS];
    Mailbox mailboxes[];
} Shared;

struct ncclComm {
    Peer self;
    CUcontext context;
    uint64_t id;
    Shared *shared;
    int previous, next;  // sockets to the ring's neighbours
    int segments[2 * CHANNELS], segment_count;
    bool connected, uses_network;
    _Atomic bool aborted;
    uint64_t step;
};

#pragma GCC visibility push(hidden)
int version_code(void);
// Whether this is NCCL 2.`minor` or later.
bool since(int minor);
const char *setting_text(const char *name);
long setting_value(Setting *setting);
uint64_t hash(const void *bytes, size_t size);

const char *site_name(Site site);
void show_version(int rank);
void info(Subsystem subsystems, const char *format, ...) __attribute__((format(printf, 2, 3)));
// Logs a warning and returns `result`.
ncclResult_t fail(ncclResult_t result, Site site, const char *format, ...) __attribute__((format(printf, 3, 4)));
// The runtime API's failures are logged without a number, and the driver API's with one.
void warn(Site site, const char *text);
ncclResult_t runtime_failure(Site site, CUresult error);
ncclResult_t driver_failure(Site site, CUresult error);

ncclResult_t find_interface(const char **description);
ncclResult_t join_ring(ncclComm_t comm, const ncclUniqueId *id);
ncclResult_t exchange(int send_to, const void *message, int receive_from, void *reply, size_t size);
ncclResult_t peer_closed(void);
ncclResult_t ring_barrier(ncclComm_t comm);
size_t shared_size(int ranks);

bool cumem_enabled(void);
// The name of the path, if NCCL would use P2P over it.
const char *p2p_path(ncclComm_t comm, const Peer *a, const Peer *b);
ncclResult_t run_diagnostics(ncclComm_t comm);
ncclResult_t connect_ring(ncclComm_t comm);
void announce_change(Shared *shared);

// Element sizes are 0 for an unknown type.
size_t element_size(ncclDataType_t type);
void reduce(void *total, const void *operand, size_t count, ncclDataType_t type, ncclRedOp_t op);
void divide(void *total, size_t count, ncclDataType_t type, int divisor);
#pragma GCC visibility pop
