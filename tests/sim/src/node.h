// The node's description, as `run` flattened it. Each library holds a private copy of this code.
#pragma once
#include <stdbool.h>
#include <stddef.h>

#define MAX_GPUS 16
#define NO_GPU (-1)
#define MIB (1024UL * 1024)
#define LENGTH(array) (sizeof(array) / sizeof *(array))
// Returns from the caller unless the call gave 0, which is success in all three libraries.
#define TRY(call)                                                                                                      \
    do {                                                                                                               \
        int failure_ = (call);                                                                                         \
        if (failure_) return failure_;                                                                                 \
    } while (0)

// Ordered as NCCL orders its path types, nearest first.
typedef enum { PATH_LOC, PATH_NVL, PATH_NVB, PATH_PIX, PATH_PXB, PATH_PXN, PATH_PHB, PATH_SYS } Path;
typedef enum { P2P_OK, P2P_CORRUPTS, P2P_HANGS, P2P_UNSUPPORTED } P2p;
typedef struct {
    int major, minor, patch;
} Version;

#pragma GCC visibility push(hidden)
// Keys are printf formats. A missing key reads as "" or 0.
const char *node_text(const char *key, ...) __attribute__((format(printf, 1, 2)));
long node_int(const char *key);
const char *gpu_text(int gpu, const char *key);
long gpu_int(int gpu, const char *key);
Version parse_version(const char *text);
int driver_api_version(void);

// A `slice` is a MIG instance's index, or -1 for the whole GPU.
const char *gpu_uuid(int gpu, int slice);
void gpu_name(int gpu, int slice, char *name, size_t size);
size_t gpu_memory(int gpu, int slice);

Path pcie_path(int a, int b);
bool nvlinked(int a, int b);
P2p p2p_between(int a, int b);

// Sleeps for so many of the node's seconds, which SIM_TIME_SCALE scales.
void spend(double seconds);
// The seconds that the node adds to this call. Only the first to ask gets them.
double take_delay(const char *function);
// The error that the node gives this call, or 0. It may also be slow, hang or crash.
int injected_fault(const char *function, int gpu);
_Noreturn void hang(void);
// Both libnvidia-ml and libnccl print these.
const char *nvml_error_text(int code);
#pragma GCC visibility pop
