// libcuda: device memory. A process's allocations share one sparse memfd, which peers can map.
// Freed pages are kept and reused, uncleared as on a GPU: fresh ones cost more than any copy.
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "cuda_sim.h"

#define ARENA_SIZE (1L << 42)
#define ALIGNMENT (64 * 1024)  // a multiple of every page size

// A part of the arena that is in use. The list is sorted.
typedef struct Span {
    off_t start, end;
    struct Span *next;
} Span;

static Region *regions;
static pthread_mutex_t regions_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic long claimed[MAX_GPUS];
static int arena_file;
static char *arena_bytes;
static Span *spans;

static void create_arena(void) {
    arena_file = memfd_create("device-memory", MFD_CLOEXEC);
    if (ftruncate(arena_file, ARENA_SIZE)) arena_file = -1;
    arena_bytes = mmap(NULL, ARENA_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, arena_file, 0);
    madvise(arena_bytes, ARENA_SIZE, MADV_DONTDUMP);
}

int arena(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_arena);
    return arena_file;
}

static off_t take_span(size_t size) {
    off_t start = 0, length = roundup(size, ALIGNMENT);
    pthread_mutex_lock(&regions_lock);
    Span **place = &spans, *span = malloc(sizeof *span);
    for (; *place && (*place)->start - start < length; place = &(*place)->next) start = (*place)->end;
    *span = (Span){start, start + length, *place};
    *place = span;
    pthread_mutex_unlock(&regions_lock);
    return start;
}

static void return_span(off_t start) {
    pthread_mutex_lock(&regions_lock);
    Span **place = &spans;
    while ((*place)->start != start) place = &(*place)->next;
    Span *span = *place;
    *place = span->next;
    pthread_mutex_unlock(&regions_lock);
    free(span);
}

static long free_memory(int gpu, int slice) {
    return gpu_memory(gpu, slice) - (gpu_int(gpu, "reserved_mib") + gpu_int(gpu, "used_mib")) * MIB - claimed[gpu];
}

// Tells the NVML of other processes what this one holds: a file named GPU.PID, whose length is the number of MiB.
static void publish(int gpu) {
    const char *ledger = getenv("SIM_LEDGER");
    if (!ledger) return;
    char path[4096];
    snprintf(path, sizeof path, "%s/%d.%d", ledger, gpu, getpid());
    FILE *file = fopen(path, "ae");
    if (!file || ftruncate(fileno(file), claimed[gpu] / MIB)) perror(path);
    if (file) fclose(file);
}

CUresult claim_memory(int gpu, int slice, long bytes) {
    if (bytes > free_memory(gpu, slice)) return CUDA_ERROR_OUT_OF_MEMORY;
    claimed[gpu] += bytes;
    publish(gpu);
    return CUDA_SUCCESS;
}

CUdeviceptr reserve_addresses(size_t size) {
    void *start = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return start == MAP_FAILED ? 0 : (CUdeviceptr)start;
}

CUresult add_region(Region region, int file) {
    if (!region.address) return CUDA_ERROR_OUT_OF_MEMORY;
    if (region.origin == ALLOCATED) region.bytes = arena_bytes + region.offset;
    else region.bytes = mmap(NULL, region.size, PROT_READ | PROT_WRITE, MAP_SHARED, file, region.offset);
    if (region.bytes == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
    Region *added = malloc(sizeof region);
    *added = region;
    pthread_mutex_lock(&regions_lock);
    added->next = regions;
    regions = added;
    pthread_mutex_unlock(&regions_lock);
    return CUDA_SUCCESS;
}

Region *find_region(CUdeviceptr address) {
    pthread_mutex_lock(&regions_lock);
    Region *region = regions;
    while (region && address - region->address >= region->size) region = region->next;
    pthread_mutex_unlock(&regions_lock);
    return region;
}

void remove_region(Region *region) {
    pthread_mutex_lock(&regions_lock);
    Region **place = &regions;
    while (*place != region) place = &(*place)->next;
    *place = region->next;
    pthread_mutex_unlock(&regions_lock);
    if (region->origin == ALLOCATED) return_span(region->offset);
    else munmap(region->bytes, region->size);
    if (region->origin != VMM_MAPPED) munmap((void *)region->address, region->size);
    free(region);
}

void *sim_bytes(const void *pointer, size_t size) {
    Region *region = find_region((CUdeviceptr)pointer);
    if (!region) return (void *)pointer;
    size_t start = (CUdeviceptr)pointer - region->address;
    return size <= region->size - start ? region->bytes + start : NULL;
}

bool sim_never_written(const char *bytes, size_t size) {
    if (!arena_bytes || bytes < arena_bytes || bytes >= arena_bytes + ARENA_SIZE) return false;
    off_t start = bytes - arena_bytes, written = lseek(arena_file, start, SEEK_DATA);
    return written < 0 ? errno == ENXIO : written >= start + (off_t)size;
}

CUresult cuMemGetInfo_v2(size_t *free_bytes, size_t *total) {
    IN_CONTEXT();
    *free_bytes = free_memory(context->gpu, context->slice);
    return cuDeviceTotalMem_v2(total, context->device);
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size) {
    IN_CONTEXT();
    if (!size) return CUDA_ERROR_INVALID_VALUE;
    if (size > ARENA_SIZE || arena() < 0 || arena_bytes == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
    TRY(claim_memory(context->gpu, context->slice, size));
    off_t offset = take_span(size);
    *address = reserve_addresses(size);
    return add_region((Region){.address = *address, .size = size, .offset = offset, .gpu = context->gpu}, arena());
}

CUresult cuMemFree_v2(CUdeviceptr address) {
    IN_CONTEXT();
    if (!address) return CUDA_SUCCESS;
    Region *region = find_region(address);
    if (!region || region->address != address || region->origin != ALLOCATED) return CUDA_ERROR_INVALID_VALUE;
    sim_finish(context);
    claimed[region->gpu] -= region->size;
    publish(region->gpu);
    remove_region(region);
    return CUDA_SUCCESS;
}

CUresult cuMemAllocHost_v2(void **pointer, size_t size) {
    IN_CONTEXT();
    *pointer = malloc(size);
    return *pointer ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemFreeHost(void *pointer) {
    IN_CONTEXT();
    sim_finish(context);
    free(pointer);
    return CUDA_SUCCESS;
}
