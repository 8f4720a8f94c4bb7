// libnccl: collectives. Whatever the transport, bytes travel through the ranks' mailboxes.
// Nothing compares one rank's call with another's: as in NCCL, a mismatch corrupts or hangs.
#include <limits.h>
#include <linux/futex.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "nccl_sim.h"

#define LARGE_MESSAGE (16 * MIB)

typedef struct Call {
    const char *name;
    // Moves the bytes from `offset` to `offset + size`. It returns true if it was aborted.
    bool (*advance)(const struct Call *, size_t offset, size_t size);
    ncclComm_t comm;
    const char *send;
    char *receive;
    size_t count;
    ncclDataType_t type;
    ncclRedOp_t op;
    int root;
} Call;

void announce_change(Shared *shared) {
    shared->changes++;
    syscall(SYS_futex, &shared->changes, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

static bool wait_for(ncclComm_t comm, _Atomic uint64_t *counter, uint64_t target) {
    for (;;) {
        uint32_t seen = comm->shared->changes;
        if (comm->aborted || *counter >= target) return comm->aborted;
        syscall(SYS_futex, &comm->shared->changes, FUTEX_WAIT, seen, NULL, NULL, 0);
    }
}

static Mailbox *mailbox(ncclComm_t comm, int rank) { return &comm->shared->mailboxes[rank]; }

static char *slot(ncclComm_t comm, int rank) { return mailbox(comm, rank)->slots[comm->step % SLOTS]; }

static void mark(ncclComm_t comm, _Atomic uint64_t *counter) {
    *counter = comm->step;
    announce_change(comm->shared);
}

static bool wait_for_own_slot(ncclComm_t comm) {
    for (int rank = 0; comm->step > SLOTS && rank < comm->self.ranks; rank++)
        TRY(wait_for(comm, &mailbox(comm, rank)->done, comm->step - SLOTS));
    return false;
}

// Puts bytes in this rank's slot, once every rank has finished with what it held before.
static bool post(ncclComm_t comm, const char *bytes, size_t size) {
    TRY(wait_for_own_slot(comm));
    memcpy(slot(comm, comm->self.rank), bytes, size);
    mailbox(comm, comm->self.rank)->sizes[comm->step % SLOTS] = size;
    mailbox(comm, comm->self.rank)->zeros[comm->step % SLOTS] = 0;
    mark(comm, &mailbox(comm, comm->self.rank)->posted);
    return false;
}

static bool collect(ncclComm_t comm, int rank, char *bytes, size_t size) {
    TRY(wait_for(comm, &mailbox(comm, rank)->posted, comm->step));
    // As seen on hardware with small messages: a rank that expects more than was sent waits for the rest.
    if (size > mailbox(comm, rank)->sizes[comm->step % SLOTS])
        return wait_for(comm, &mailbox(comm, rank)->done, UINT64_MAX);
    memcpy(bytes, slot(comm, rank), size);
    return false;
}

static bool broadcast(const Call *call, size_t offset, size_t size) {
    if (call->comm->self.rank == call->root) {
        TRY(post(call->comm, call->send + offset, size));
        if (call->send == call->receive) return false;
    }
    return collect(call->comm, call->root, call->receive + offset, size);
}

static bool all_gather(const Call *call, size_t offset, size_t size) {
    TRY(post(call->comm, call->send + offset, size));
    size_t stride = call->count * element_size(call->type);
    for (int rank = 0; rank < call->comm->self.ranks; rank++)
        TRY(collect(call->comm, rank, call->receive + rank * stride + offset, size));
    return false;
}

// Where a rank's share of `size` bytes begins.
static size_t share_start(const Call *call, size_t size, int rank) {
    size_t width = element_size(call->type);
    return size / width * rank / call->comm->self.ranks * width;
}

// Each rank reduces one share in its own slot, then copies everyone's share.
static bool all_reduce(const Call *call, size_t offset, size_t size) {
    ncclComm_t comm = call->comm;
    int self = comm->self.rank, ranks = comm->self.ranks;
    size_t start = share_start(call, size, self);
    size_t count = (share_start(call, size, self + 1) - start) / element_size(call->type);
    TRY(post(comm, call->send + offset, size));
    for (int rank = 0; rank < ranks; rank++) {
        TRY(wait_for(comm, &mailbox(comm, rank)->posted, comm->step));
        if (rank != self) reduce(slot(comm, self) + start, slot(comm, rank) + start, count, call->type, call->op);
    }
    if (call->op == ncclAvg) divide(slot(comm, self) + start, count, call->type, ranks);
    mark(comm, &mailbox(comm, self)->reduced);
    for (int rank = 0; rank < ranks; rank++) {
        TRY(wait_for(comm, &mailbox(comm, rank)->reduced, comm->step));
        start = share_start(call, size, rank);
        memcpy(call->receive + offset + start, slot(comm, rank) + start, share_start(call, size, rank + 1) - start);
    }
    return false;
}

// A step in which the senders say whether they hold only zeros. If all do, no bytes need move, so the probes' large
// timed buffers cost no memory and no time.
static bool all_send_zeros(const Call *call, size_t total) {
    ncclComm_t comm = call->comm;
    Mailbox *own = mailbox(comm, comm->self.rank);
    bool everyone_sends = call->advance == all_reduce, zeros = true;
    comm->step++;
    if (everyone_sends || call->root == comm->self.rank) {
        if (wait_for_own_slot(comm)) return false;
        own->zeros[comm->step % SLOTS] = sim_never_written(call->send, total) ? total : 0;
        own->sizes[comm->step % SLOTS] = 0;
        mark(comm, &own->posted);
    }
    for (int rank = 0; rank < comm->self.ranks; rank++) {
        if (!everyone_sends && rank != call->root) continue;
        if (wait_for(comm, &mailbox(comm, rank)->posted, comm->step)) return false;
        zeros &= mailbox(comm, rank)->zeros[comm->step % SLOTS] == total;
    }
    mark(comm, &own->done);
    return zeros;
}

// A ring runs at the speed of its slowest link.
static void pass_time(const Call *call, size_t total) {
    int ranks = call->comm->self.ranks;
    if (ranks == 1) return;
    double slowest = mailbox(call->comm, 0)->gb_per_s;
    for (int rank = 1; rank < ranks; rank++) slowest = MIN(slowest, mailbox(call->comm, rank)->gb_per_s);
    double crossings = call->advance == all_reduce ? 2.0 * (ranks - 1) / ranks : 1;
    sim_pass_time(call->comm->context, total * (call->advance == all_gather ? ranks - 1 : crossings), slowest);
}

static void run(void *argument) {
    const Call *call = argument;
    ncclComm_t comm = call->comm;
    // A kernel that polls for a write which a broken link has lost never ends.
    for (int rank = 0; rank < comm->self.ranks; rank++)
        if (mailbox(comm, rank)->broken_link) wait_for(comm, &mailbox(comm, rank)->done, UINT64_MAX);
    size_t total = call->count * element_size(call->type);
    pass_time(call, total);
    if (total >= LARGE_MESSAGE && call->advance != all_gather && all_send_zeros(call, total)) {
        if (!sim_never_written(call->receive, total)) memset(call->receive, 0, total);
        return;
    }
    for (size_t offset = 0; offset < total && !comm->aborted; offset += SLOT_SIZE) {
        comm->step++;
        if (!call->advance(call, offset, MIN(SLOT_SIZE, total - offset)))
            mark(comm, &mailbox(comm, comm->self.rank)->done);
    }
}

static ncclResult_t check_arguments(const Call *call) {
    if (!call->comm) return fail(ncclInvalidArgument, AT_NULL_ARGUMENT, "%s : comm argument is NULL", call->name);
    int ranks = call->comm->self.ranks;
    if (call->root < 0 || call->root >= ranks)
        return fail(ncclInvalidArgument, AT_INVALID_ROOT, "%s : invalid root %d (root should be in the 0..%d range)",
                    call->name, call->root, ranks);
    if (!element_size(call->type))
        return fail(ncclInvalidArgument, AT_INVALID_TYPE, "%s : invalid type %d", call->name, call->type);
    if ((unsigned)call->op > ncclAvg)
        return fail(ncclInvalidArgument, AT_INVALID_OP, "%s : invalid reduction operation %d", call->name, call->op);
    return ncclSuccess;
}

static ncclResult_t enqueue(Call call, cudaStream_t stream) {
    TRY(check_arguments(&call));
    ncclComm_t comm = call.comm;
    size_t size = call.count * element_size(call.type);
    if (!size) return ncclSuccess;
    TRY(connect_ring(comm));
    bool sends = call.advance != broadcast || call.root == comm->self.rank;
    call.send = sim_bytes(call.send, size);
    call.receive = sim_bytes(call.receive, call.advance == all_gather ? size * comm->self.ranks : size);
    if (!call.receive || (sends && !call.send)) return driver_failure(AT_LAUNCH, CUDA_ERROR_ILLEGAL_ADDRESS);
    if (sim_stream_context(stream, comm->context) != comm->context)
        return driver_failure(AT_LAUNCH, CUDA_ERROR_INVALID_HANDLE);
    sim_enqueue(comm->context, stream, run, memcpy(malloc(sizeof call), &call, sizeof call));
    return ncclSuccess;
}

ncclResult_t ncclBroadcast(const void *send, void *receive, size_t count, ncclDataType_t type, int root,
                           ncclComm_t comm, cudaStream_t stream) {
    TRY(injected_fault(__func__, comm ? comm->self.gpu : NO_GPU));
    return enqueue((Call){"Broadcast", broadcast, comm, send, receive, count, type, .root = root}, stream);
}

ncclResult_t ncclAllReduce(const void *send, void *receive, size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
    TRY(injected_fault(__func__, comm ? comm->self.gpu : NO_GPU));
    if (type == ncclFloat8e4m3 || type == ncclFloat8e5m2)
        return fail(ncclInvalidArgument, AT_INVALID_TYPE, "AllReduce : invalid type %d", type);
    return enqueue((Call){"AllReduce", all_reduce, comm, send, receive, count, type, .op = op}, stream);
}

ncclResult_t ncclAllGather(const void *send, void *receive, size_t count, ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t stream) {
    return enqueue((Call){"AllGather", all_gather, comm, send, receive, count, type}, stream);
}

// Collectives already wait on their stream, so a group has nothing to hold back.
ncclResult_t ncclGroupStart(void) { return ncclSuccess; }

ncclResult_t ncclGroupEnd(void) { return ncclSuccess; }
