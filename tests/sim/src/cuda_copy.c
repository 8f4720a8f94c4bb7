// libcuda: copies and fills, and what a broken link between GPUs does to them.
#include <stdlib.h>
#include <string.h>

#include "cuda_sim.h"

// One end of a copy: its bytes, and the state of the link that leads to them.
typedef struct {
    char *bytes;
    P2p link;
} End;

typedef struct {
    End to, from;  // a fill has no `from`
    size_t size;
    unsigned char value;
    CUcontext clock;  // only a copy between two GPUs takes modelled time
    double gb_per_s;
} Copy;

static CUresult device_end(CUcontext context, CUdeviceptr address, size_t size, End *end) {
    Region *region = find_region(address);
    if (!region || !sim_bytes((void *)address, size)) return CUDA_ERROR_INVALID_VALUE;
    if (region->origin == VMM_MAPPED && !region->access) return CUDA_ERROR_INVALID_VALUE;
    // Without peer access the driver stages through the host, which a broken link does not spoil.
    bool direct = region->origin != ALLOCATED || context->peers >> region->gpu & 1;
    *end = (End){sim_bytes((void *)address, size), direct ? p2p_between(context->gpu, region->gpu) : P2P_OK};
    return CUDA_SUCCESS;
}

// Zeros onto zeros need no memory and no time, which makes the probes' large timed buffers cheap.
static bool changes_nothing(const Copy *copy) {
    bool zeros = copy->from.bytes ? sim_never_written(copy->from.bytes, copy->size) : !copy->value;
    return zeros && sim_never_written(copy->to.bytes, copy->size);
}

static void perform(void *argument) {
    Copy *copy = argument;
    if (copy->to.link == P2P_HANGS || copy->from.link == P2P_HANGS) hang();
    if (copy->clock) sim_pass_time(copy->clock, copy->size, copy->gb_per_s);
    // Over a broken link a write is lost, and a read returns ones.
    if (copy->to.link == P2P_CORRUPTS) return;
    if (copy->from.link == P2P_CORRUPTS) memset(copy->to.bytes, 0xff, copy->size);
    else if (changes_nothing(copy)) return;
    else if (copy->from.bytes) memmove(copy->to.bytes, copy->from.bytes, copy->size);
    else memset(copy->to.bytes, copy->value, copy->size);
}

static CUresult enqueue(CUcontext context, CUstream stream, Copy copy) {
    sim_enqueue(context, stream, perform, memcpy(malloc(sizeof copy), &copy, sizeof copy));
    return CUDA_SUCCESS;
}

static CUresult perform_now(CUcontext context, CUstream stream, Copy copy) {
    finish_stream(context, stream);
    perform(&copy);
    return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t size, CUstream stream) {
    IN_CONTEXT();
    Copy copy = {.size = size, .value = value};
    TRY(device_end(context, to, size, &copy.to));
    return enqueue(context, stream, copy);
}

CUresult cuMemsetD8_v2(CUdeviceptr to, unsigned char value, size_t size) {
    IN_CONTEXT();
    return cuMemsetD8Async(to, value, size, NULL);
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t size) {
    IN_CONTEXT();
    Copy copy = {.from.bytes = (char *)from, .size = size};
    TRY(device_end(context, to, size, &copy.to));
    return perform_now(context, NULL, copy);
}

CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t size) {
    IN_CONTEXT();
    Copy copy = {.to.bytes = to, .size = size};
    TRY(device_end(context, from, size, &copy.from));
    return perform_now(context, NULL, copy);
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    IN_CONTEXT();
    Copy copy = {.size = size};
    TRY(device_end(context, to, size, &copy.to));
    TRY(device_end(context, from, size, &copy.from));
    return enqueue(context, stream, copy);
}

// Like a fill, a copy on the device returns before it is done.
CUresult cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t size) {
    IN_CONTEXT();
    return cuMemcpyDtoDAsync_v2(to, from, size, NULL);
}

static CUresult peer_copy(CUdeviceptr to, CUcontext receiver, CUdeviceptr from, CUcontext sender, Copy *copy) {
    if (!receiver || !sender) return CUDA_ERROR_INVALID_CONTEXT;
    // The sender writes if it has peer access; otherwise the receiver reads, if it has.
    CUcontext mover = sender->peers >> receiver->gpu & 1 ? sender : receiver;
    bool direct = sender->peers >> receiver->gpu & 1 || receiver->peers >> sender->gpu & 1;
    copy->clock = sender;
    copy->gb_per_s = sim_path_speed(sender->gpu, receiver->gpu, direct);
    TRY(device_end(mover, to, copy->size, &copy->to));
    return device_end(mover, from, copy->size, &copy->from);
}

CUresult cuMemcpyPeer(CUdeviceptr to, CUcontext receiver, CUdeviceptr from, CUcontext sender, size_t size) {
    IN_CONTEXT();
    Copy copy = {.size = size};
    TRY(peer_copy(to, receiver, from, sender, &copy));
    sim_finish(sender);
    sim_finish(receiver);
    return perform_now(context, NULL, copy);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext receiver, CUdeviceptr from, CUcontext sender, size_t size,
                           CUstream stream) {
    IN_CONTEXT();
    Copy copy = {.size = size};
    TRY(peer_copy(to, receiver, from, sender, &copy));
    return enqueue(context, stream, copy);
}
