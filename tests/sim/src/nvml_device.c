// libnvidia-ml: the session, handles, and what each GPU says of itself.
#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "nvml_sim.h"

#define MAX_SLICES 7
#define MAX_USERS 64

static int sessions;
static Handle handles[MAX_GPUS][MAX_SLICES + 1];

static nvmlReturn_t check_call(const char *function, int gpu) {
    if (!sessions) return NVML_ERROR_UNINITIALIZED;
    if (gpu != NO_GPU && gpu_int(gpu, "lost")) return NVML_ERROR_GPU_IS_LOST;
    return injected_fault(function, gpu);
}

nvmlReturn_t check_query(const char *function, nvmlDevice_t device) {
    return device ? check_call(function, ((Handle *)device)->gpu) : NVML_ERROR_INVALID_ARGUMENT;
}

static nvmlReturn_t give_handle(int gpu, int slice, nvmlDevice_t *device) {
    handles[gpu][slice + 1] = (Handle){gpu, slice};
    *device = (nvmlDevice_t)&handles[gpu][slice + 1];
    return NVML_SUCCESS;
}

static int slice_of(nvmlDevice_t device) { return ((Handle *)device)->slice; }

static nvmlReturn_t give_text(const char *text, char *buffer, unsigned length) {
    if (strlen(text) >= length) return NVML_ERROR_INSUFFICIENT_SIZE;
    strcpy(buffer, text);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlInit_v2(void) {
    TRY(injected_fault(__func__, NO_GPU));
    sessions++;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlInitWithFlags(unsigned flags) { return nvmlInit_v2(); }

nvmlReturn_t nvmlShutdown(void) {
    TRY(check_call(__func__, NO_GPU));
    sessions--;
    return NVML_SUCCESS;
}

const char *nvmlErrorString(nvmlReturn_t result) { return nvml_error_text(result); }

nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned length) {
    TRY(check_call(__func__, NO_GPU));
    return give_text(node_text("driver"), version, length);
}

nvmlReturn_t nvmlSystemGetCudaDriverVersion(int *version) {
    TRY(injected_fault(__func__, NO_GPU));
    *version = driver_api_version();
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlSystemGetCudaDriverVersion_v2(int *version) { return nvmlSystemGetCudaDriverVersion(version); }

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) {
    TRY(check_call(__func__, NO_GPU));
    *count = node_int("gpus");
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device) {
    TRY(check_call(__func__, index));
    return index < node_int("gpus") ? give_handle(index, -1, device) : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *device) {
    TRY(check_call(__func__, NO_GPU));
    for (int gpu = 0; gpu < node_int("gpus"); gpu++)
        for (int slice = -1; slice < gpu_int(gpu, "mig_slices"); slice++)
            if (!strcmp(uuid, gpu_uuid(gpu, slice))) {
                TRY(check_call(__func__, gpu));
                return give_handle(gpu, slice, device);
            }
    return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned length) {
    QUERY(device);
    char text[NVML_DEVICE_NAME_V2_BUFFER_SIZE];
    gpu_name(gpu, slice_of(device), text, sizeof text);
    return give_text(text, name, length);
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned length) {
    QUERY(device);
    return give_text(gpu_uuid(gpu, slice_of(device)), uuid, length);
}

nvmlReturn_t nvmlDeviceGetIndex(nvmlDevice_t device, unsigned *index) {
    QUERY(device);
    *index = gpu;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMinorNumber(nvmlDevice_t device, unsigned *minor) {
    return nvmlDeviceGetIndex(device, minor);
}

nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t device, int *major, int *minor) {
    QUERY(device);
    Version capability = parse_version(gpu_text(gpu, "capability"));
    *major = capability.major;
    *minor = capability.minor;
    return NVML_SUCCESS;
}

// The live processes whose libcuda has entered an allocation on this GPU in SIM_LEDGER.
static unsigned read_ledger(int gpu, nvmlProcessInfo_t users[MAX_USERS]) {
    DIR *ledger = getenv("SIM_LEDGER") ? opendir(getenv("SIM_LEDGER")) : NULL;
    if (!ledger) return 0;
    unsigned count = 0;
    for (struct dirent *entry; count < MAX_USERS && (entry = readdir(ledger));) {
        int index, pid;
        struct stat file;
        if (sscanf(entry->d_name, "%d.%d", &index, &pid) != 2 || index != gpu || kill(pid, 0)) continue;
        if (fstatat(dirfd(ledger), entry->d_name, &file, 0)) continue;
        users[count++] = (nvmlProcessInfo_t){
            .pid = pid, .usedGpuMemory = file.st_size * MIB, .gpuInstanceId = ~0U, .computeInstanceId = ~0U};
    }
    closedir(ledger);
    return count;
}

static nvmlReturn_t read_memory(nvmlDevice_t device, nvmlMemory_v2_t *memory) {
    int gpu = ((Handle *)device)->gpu;
    // An unprivileged caller may ask a MIG instance, but not its parent.
    if (gpu_int(gpu, "mig_slices") && slice_of(device) < 0) return NVML_ERROR_NO_PERMISSION;
    memory->total = gpu_memory(gpu, slice_of(device));
    memory->reserved = gpu_int(gpu, "reserved_mib") * MIB;
    memory->used = gpu_int(gpu, "used_mib") * MIB;
    nvmlProcessInfo_t users[MAX_USERS];
    for (unsigned left = read_ledger(gpu, users); left--;) memory->used += users[left].usedGpuMemory;
    memory->free = memory->total - memory->reserved - memory->used;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory) {
    QUERY(device);
    if (memory->version != nvmlMemory_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    return read_memory(device, memory);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory) {
    QUERY(device);
    nvmlMemory_v2_t detail;
    TRY(read_memory(device, &detail));
    // The first version counts the driver's reservation as used.
    *memory = (nvmlMemory_t){.total = detail.total, .free = detail.free, .used = detail.total - detail.free};
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_t *infos) {
    QUERY(device);
    if (gpu_int(gpu, "mig_slices") && slice_of(device) < 0) return NVML_ERROR_NO_PERMISSION;
    unsigned room = infos ? *count : 0;
    for (*count = 0;; ++*count) {
        unsigned pid = atol(node_text("gpu.%d.processes.%u.pid", gpu, *count));
        if (!pid) break;
        size_t bytes = atol(node_text("gpu.%d.processes.%u.mib", gpu, *count)) * MIB;
        if (*count < room)
            infos[*count] =
                (nvmlProcessInfo_t){.pid = pid, .usedGpuMemory = bytes, .gpuInstanceId = ~0U, .computeInstanceId = ~0U};
    }
    nvmlProcessInfo_t users[MAX_USERS];
    for (unsigned left = read_ledger(gpu, users); left--; ++*count)
        if (*count < room) infos[*count] = users[left];
    return *count > room ? NVML_ERROR_INSUFFICIENT_SIZE : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetGraphicsRunningProcesses_v3(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_t *infos) {
    QUERY(device);
    *count = 0;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetComputeMode(nvmlDevice_t device, nvmlComputeMode_t *mode) {
    QUERY(device);
    *mode = gpu_int(gpu, "compute_mode");
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetPersistenceMode(nvmlDevice_t device, nvmlEnableState_t *mode) {
    QUERY(device);
    *mode = node_int("persistence_mode");
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device, unsigned long long *reasons) {
    QUERY(device);
    *reasons = gpu_int(gpu, "clock_events");
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetNumaNodeId(nvmlDevice_t device, unsigned *node) {
    QUERY(device);
    if (gpu_int(gpu, "memory_numa_node") < 0) return NVML_ERROR_NOT_SUPPORTED;
    *node = gpu_int(gpu, "memory_numa_node");
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *current, unsigned *pending) {
    QUERY(device);
    Version capability = parse_version(gpu_text(gpu, "capability"));
    if (capability.major < 8 || capability.minor) return NVML_ERROR_NOT_SUPPORTED;
    *current = *pending = gpu_int(gpu, "mig_slices") ? NVML_DEVICE_MIG_ENABLE : NVML_DEVICE_MIG_DISABLE;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned *count) {
    QUERY(device);
    *count = gpu_int(gpu, "mig_slices") ? MAX_SLICES : 0;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index, nvmlDevice_t *instance) {
    QUERY(device);
    return index < gpu_int(gpu, "mig_slices") ? give_handle(gpu, index, instance) : NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceIsMigDeviceHandle(nvmlDevice_t device, unsigned *is_instance) {
    QUERY(device);
    *is_instance = slice_of(device) >= 0;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetEccMode(nvmlDevice_t device, nvmlEnableState_t *current, nvmlEnableState_t *pending) {
    QUERY(device);
    *current = *pending = gpu_int(gpu, "ecc");
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t type, nvmlEccCounterType_t counter,
                                         unsigned long long *count) {
    QUERY(device);
    if (!gpu_int(gpu, "ecc")) return NVML_ERROR_NOT_SUPPORTED;
    *count = gpu_int(gpu, type == NVML_MEMORY_ERROR_TYPE_CORRECTED ? "ecc_corrected" : "ecc_uncorrected");
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetRemappedRows(nvmlDevice_t device, unsigned *corrected, unsigned *uncorrected,
                                       unsigned *pending, unsigned *failed) {
    QUERY(device);
    if (parse_version(gpu_text(gpu, "capability")).major < 8 || gpu_int(gpu, "mig_slices"))
        return NVML_ERROR_NOT_SUPPORTED;
    *corrected = 0;
    *uncorrected = gpu_int(gpu, "remapped_rows");
    *pending = gpu_int(gpu, "remap_pending");
    *failed = gpu_int(gpu, "remap_failed");
    return NVML_SUCCESS;
}
