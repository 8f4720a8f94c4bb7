#include "node.h"

#include <fcntl.h>
#include <nvml.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static char **lines;
static size_t line_count;

static void read_description(void) {
    const char *path = getenv("SIM_NODE");
    FILE *file = path ? fopen(path, "re") : NULL;
    if (!file) {
        fprintf(stderr, "This is a stand-in library, and SIM_NODE names no node: use tests/sim/run\n");
        _exit(125);
    }
    char line[512];
    while (fgets(line, sizeof line, file)) {
        lines = realloc(lines, (line_count + 1) * sizeof *lines);
        lines[line_count++] = strndup(line, strcspn(line, "\n"));
    }
    fclose(file);
}

const char *node_text(const char *format, ...) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_description);
    char key[256];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(key, sizeof key, format, arguments);
    va_end(arguments);
    for (size_t i = 0; i < line_count; i++)
        if (!strncmp(lines[i], key, length) && lines[i][length] == '=') return lines[i] + length + 1;
    return "";
}

long node_int(const char *key) { return atol(node_text("%s", key)); }

const char *gpu_text(int gpu, const char *key) { return node_text("gpu.%d.%s", gpu, key); }

long gpu_int(int gpu, const char *key) { return atol(gpu_text(gpu, key)); }

Version parse_version(const char *text) {
    Version version = {0};
    sscanf(text, "%d.%d.%d", &version.major, &version.minor, &version.patch);
    return version;
}

int driver_api_version(void) {
    Version version = parse_version(node_text("driver_api"));
    return version.major * 1000 + version.minor * 10;
}

const char *gpu_uuid(int gpu, int slice) {
    return slice < 0 ? gpu_text(gpu, "uuid") : node_text("gpu.%d.mig_uuids.%d", gpu, slice);
}

size_t gpu_memory(int gpu, int slice) {
    return gpu_int(gpu, "memory_mib") * MIB / (slice < 0 ? 1 : gpu_int(gpu, "mig_slices"));
}

void gpu_name(int gpu, int slice, char *name, size_t size) {
    if (slice < 0) {
        snprintf(name, size, "%s", gpu_text(gpu, "name"));
        return;
    }
    long sevenths = 7 / gpu_int(gpu, "mig_slices");
    snprintf(name, size, "%s MIG %ldg.%zugb", gpu_text(gpu, "name"), sevenths, gpu_memory(gpu, slice) >> 30);
}

Path pcie_path(int a, int b) {
    if (a == b) return PATH_LOC;
    long pcie_switch = gpu_int(a, "pcie_switch");
    if (pcie_switch >= 0 && pcie_switch == gpu_int(b, "pcie_switch")) return PATH_PXB;
    return gpu_int(a, "numa") == gpu_int(b, "numa") ? PATH_PHB : PATH_SYS;
}

static bool links_reach(int from, int to) {
    long peer = gpu_int(from, "nvlink_peer");
    return gpu_int(from, "nvlinks") > gpu_int(from, "nvlinks_down") && (peer < 0 || peer == to);
}

bool nvlinked(int a, int b) { return a != b && links_reach(a, b) && links_reach(b, a); }

static P2p p2p_of(int gpu) {
    const char *state = gpu_text(gpu, "p2p");
    if (gpu_int(gpu, "mig_slices") || !strcmp(state, "unsupported")) return P2P_UNSUPPORTED;
    if (!strcmp(state, "hangs")) return P2P_HANGS;
    return !strcmp(state, "corrupts") ? P2P_CORRUPTS : P2P_OK;
}

P2p p2p_between(int a, int b) {
    if (a == b) return P2P_OK;
    return p2p_of(a) > p2p_of(b) ? p2p_of(a) : p2p_of(b);
}

void spend(double seconds) {
    seconds *= atof(getenv("SIM_TIME_SCALE") ?: "1");
    struct timespec left = {seconds, (seconds - (long)seconds) * 1e9};
    while (seconds > 0 && nanosleep(&left, &left)) continue;
}

double take_delay(const char *function) {
    char *seconds = (char *)node_text("delays.%.*s", (int)strcspn(function, "_"), function);
    double delay = atof(seconds);
    if (delay) *seconds = '\0';
    return delay;
}

// Each process that has the driver open holds a lock on the byte that its run's number picks.
static void wake_driver(void) {
    if (node_int("persistence_mode") || !node_int("wake_seconds")) return;
    int file = open(getenv("SIM_NODE"), O_RDONLY | O_CLOEXEC);
    struct flock held = {.l_type = F_RDLCK, .l_start = atol(getenv("SIM_RUN") ?: "0"), .l_len = 1}, other = held;
    other.l_type = F_WRLCK;
    fcntl(file, F_OFD_GETLK, &other);
    if (other.l_type == F_UNLCK) spend(node_int("wake_seconds"));
    fcntl(file, F_OFD_SETLK, &held);
}

int injected_fault(const char *function, int gpu) {
    int unversioned = strcspn(function, "_");
    if (!strncmp(function, "nvmlInit", strlen("nvmlInit")) || !strcmp(function, "cuInit")) wake_driver();
    spend(take_delay(function));
    const char *fault = node_text("gpu.%d.faults.%.*s", gpu, unversioned, function);
    if (!*fault) fault = node_text("faults.%.*s", unversioned, function);
    if (!strcmp(fault, "hang")) hang();
    if (!strcmp(fault, "crash")) raise(SIGSEGV);
    return atoi(fault);
}

void hang(void) {
    for (;;) pause();
}

const char *nvml_error_text(int code) {
    switch (code) {
    case NVML_SUCCESS: return "Success";
    case NVML_ERROR_UNINITIALIZED: return "Uninitialized";
    case NVML_ERROR_INVALID_ARGUMENT: return "Invalid Argument";
    case NVML_ERROR_NOT_SUPPORTED: return "Not Supported";
    case NVML_ERROR_NO_PERMISSION: return "Insufficient Permissions";
    case NVML_ERROR_DRIVER_NOT_LOADED: return "Driver Not Loaded";
    case NVML_ERROR_GPU_IS_LOST: return "GPU is lost";
    case NVML_ERROR_LIB_RM_VERSION_MISMATCH: return "Driver/library version mismatch";
    default: return "Unknown Error";
    }
}
