// Shared by the parts of the libcuda stand-in, and by libnccl, which runs on it.
#pragma once
#include <cuda.h>
#include <stdint.h>
#include <sys/types.h>

#include "node.h"

struct CUctx_st {
    CUdevice device;
    int gpu, slice;
    bool primary;
    int references;
    unsigned peers;  // a bit for each GPU that cuCtxEnablePeerAccess opened
};

typedef enum { ALLOCATED, IPC_MAPPED, VMM_MAPPED } Origin;

// Device memory has two addresses. The caller's is unreadable, so that touching it from the host
// crashes as it would on hardware; the bytes are behind the other.
typedef struct Region {
    CUdeviceptr address;
    char *bytes;
    size_t size;
    off_t offset;  // in the owner's arena
    int gpu;
    Origin origin;
    unsigned access;  // a bit for each GPU that cuMemSetAccess admitted
    struct Region *next;
} Region;

// Opens a call that needs cuInit.
#define INITIALISED(gpu) TRY(check_driver(__func__, gpu))
// Opens a call that needs a current context, and declares `context`.
#define IN_CONTEXT()                                                                                                   \
    CUcontext context;                                                                                                 \
    TRY(check_context(__func__, &context))

// Queues work that runs when the stream is synchronised, and then frees `argument`.
void sim_enqueue(CUcontext context, CUstream stream, void (*work)(void *), void *argument);
// Where the bytes of a device or host pointer are; NULL if the range overruns its allocation.
void *sim_bytes(const void *pointer, size_t size);
// The context that a stream was created in; `otherwise` for a default stream.
CUcontext sim_stream_context(CUstream stream, CUcontext otherwise);
// Runs everything that the context has queued.
void sim_finish(CUcontext context);
// Whether these are bytes of this process's device memory that nothing has written yet. They hold zeros.
bool sim_never_written(const char *bytes, size_t size);
// The modelled GB/s between two GPUs, by P2P or else through host memory.
double sim_path_speed(int from, int to, bool p2p);
// Advances the clock that the context's events read, by the time that these bytes take at this speed.
void sim_pass_time(CUcontext context, double bytes, double gb_per_s);

#pragma GCC visibility push(hidden)
CUresult check_driver(const char *function, int gpu);
CUresult check_context(const char *function, CUcontext *context);
// The GPU behind an ordinal, or NO_GPU.
int gpu_of(CUdevice device);
int slice_of(CUdevice device);

void finish_stream(CUcontext context, CUstream stream);

int arena(void);
CUresult claim_memory(int gpu, int slice, long bytes);
CUdeviceptr reserve_addresses(size_t size);
CUresult add_region(Region region, int file);
Region *find_region(CUdeviceptr address);
void remove_region(Region *region);
#pragma GCC visibility pop
