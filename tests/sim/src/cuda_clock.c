// libcuda: events, and the modelled clock that they read. This machine's own speed and load never enter it.
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "cuda_sim.h"

#define LATENCY_SECONDS 10e-6
#define ON_ONE_GPU_GB_PER_S 1000
#define PCIE_3_LANE_GB_PER_S 0.8

struct CUevent_st {
    CUcontext context;
    enum { UNRECORDED, QUEUED, REACHED } state;
    double seconds;
};

static double clocks[MAX_GPUS];

static double nvlink_speed(int gpu) {
    double each = parse_version(gpu_text(gpu, "capability")).major >= 10 ? 42 : 21;
    return each * (gpu_int(gpu, "nvlinks") - gpu_int(gpu, "nvlinks_down"));
}

static double pcie_speed(int gpu) {
    return ldexp(PCIE_3_LANE_GB_PER_S, gpu_int(gpu, "pcie_generation") - 3) * gpu_int(gpu, "pcie_width");
}

static double share_of_usual(int gpu, int peer) {
    long slow_peer = gpu_int(gpu, "slow_peer");
    return slow_peer < 0 || slow_peer == peer ? gpu_int(gpu, "link_percent") / 100.0 : 1;
}

double sim_path_speed(int from, int to, bool p2p) {
    if (from == to) return ON_ONE_GPU_GB_PER_S;
    double usual = MIN(pcie_speed(from), pcie_speed(to)) / (p2p ? 1 : 2);
    if (p2p && nvlinked(from, to)) usual = MIN(nvlink_speed(from), nvlink_speed(to));
    return usual * MIN(share_of_usual(from, to), share_of_usual(to, from));
}

void sim_pass_time(CUcontext context, double bytes, double gb_per_s) {
    clocks[context->gpu] += LATENCY_SECONDS + bytes / gb_per_s / 1e9;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    IN_CONTEXT();
    *event = malloc(sizeof **event);
    **event = (struct CUevent_st){context, UNRECORDED};
    return CUDA_SUCCESS;
}

static void reach(void *argument) {
    CUevent event = *(CUevent *)argument;
    event->seconds = clocks[event->context->gpu];
    event->state = REACHED;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    IN_CONTEXT();
    if (!event || sim_stream_context(stream, context) != event->context) return CUDA_ERROR_INVALID_HANDLE;
    CUevent *argument = malloc(sizeof event);
    *argument = event;
    event->state = QUEUED;
    sim_enqueue(context, stream, reach, argument);
    return CUDA_SUCCESS;
}

#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    IN_CONTEXT();
    if (!start || !end || start->state == UNRECORDED || end->state == UNRECORDED) return CUDA_ERROR_INVALID_HANDLE;
    if (start->state == QUEUED || end->state == QUEUED) return CUDA_ERROR_NOT_READY;
    *milliseconds = (end->seconds - start->seconds) * 1000;
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(CUevent event) {
    IN_CONTEXT();
    if (!event) return CUDA_ERROR_INVALID_HANDLE;
    // One that is still queued must outlive its turn.
    if (event->state != QUEUED) free(event);
    return CUDA_SUCCESS;
}
