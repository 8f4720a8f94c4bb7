// libnccl: log lines as debug.cc writes them, and the texts of errors.
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "nccl_sim.h"

#define MESSAGE_SIZE 1024

static enum { SILENT, VERSION, WARN, INFO } level;
static Subsystem subsystems = LOG_INIT | LOG_BOOTSTRAP | LOG_ENV;
static FILE *output;
static char host[256], last_error[MESSAGE_SIZE];

static Subsystem parse_subsystems(const char *setting) {
    static const char *const names[] = {"INIT", "P2P", "SHM", "NET", "ENV", "BOOTSTRAP", "DIAG"};
    bool inverted = *setting == '^';
    Subsystem listed = 1 << LENGTH(names);  // stands for those that this stand-in never logs under
    for (char *rest = strdupa(setting + inverted); rest;) {
        char *name = strsep(&rest, ",");
        if (!strcasecmp(name, "ALL")) listed = LOG_ALL;
        for (size_t i = 0; i < LENGTH(names); i++) listed |= !strcasecmp(name, names[i]) << i;
    }
    return inverted ? ~listed : listed;
}

static FILE *open_log(const char *pattern) {
    char *path;
    size_t size;
    FILE *expanded = open_memstream(&path, &size);
    for (; *pattern; pattern++) {
        if (*pattern != '%' || !pattern[1] || !strchr("hp%", pattern[1])) fputc(*pattern, expanded);
        else if (*++pattern == 'h') fputs(host, expanded);
        else if (*pattern == 'p') fprintf(expanded, "%d", getpid());
        else fputc('%', expanded);
    }
    fclose(expanded);
    FILE *file = fopen(path, "w");
    free(path);
    return file;
}

static void read_settings(void) {
    const char *name = setting_text("NCCL_DEBUG") ?: "";
    if (!strcasecmp(name, "VERSION")) level = VERSION;
    if (!strcasecmp(name, "WARN")) level = WARN;
    if (!strcasecmp(name, "INFO") || !strcasecmp(name, "TRACE")) level = INFO;
    const char *listed = setting_text("NCCL_DEBUG_SUBSYS"), *pattern = setting_text("NCCL_DEBUG_FILE");
    if (listed) subsystems = parse_subsystems(listed);
    gethostname(host, sizeof host - 1);
    host[strcspn(host, ".")] = '\0';
    output = (pattern && level > VERSION ? open_log(pattern) : NULL) ?: stdout;
}

static int log_level(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_settings);
    return level;
}

static void write_line(const char *before, const char *site, const char *kind, const char *message) {
    CUcontext context = NULL;
    cuCtxGetCurrent(&context);
    fprintf(output, "%s%s:%d:%d [%d] %s%sNCCL %s %s\n", before, host, getpid(), gettid(), context ? context->device : 0,
            site, *site ? " " : "", kind, message);
    fflush(output);
}

void info(Subsystem about, const char *format, ...) {
    if (log_level() < INFO || !(about & subsystems)) return;
    char message[MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    write_line("", "", "INFO", message);
}

void warn(Site site, const char *text) {
    if (log_level() < WARN) return;
    char before[64] = "\n";
    time_t now = time(NULL);
    if (since(26)) strftime(before, sizeof before, "\n[%F %T] ", localtime_r(&now, &(struct tm){0}));
    write_line(before, site_name(site), "WARN", text);
}

ncclResult_t fail(ncclResult_t result, Site site, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(last_error, sizeof last_error, format, arguments);
    va_end(arguments);
    warn(site, last_error);
    return result;
}

static const char *cuda_text(CUresult error) {
    const char *text;
    return cuGetErrorString(error, &text) ? "unrecognized error code" : text;
}

ncclResult_t runtime_failure(Site site, CUresult error) {
    return fail(ncclUnhandledCudaError, site, "Cuda failure '%s'", cuda_text(error));
}

ncclResult_t driver_failure(Site site, CUresult error) {
    return fail(ncclUnhandledCudaError, site, "Cuda failure %d '%s'", error, cuda_text(error));
}

void show_version(int rank) {
    static bool shown;
    if (shown || log_level() == SILENT || (level < INFO && rank)) return;
    shown = true;
    int code = version_code();
    char text[64];
    snprintf(text, sizeof text, "NCCL version %d.%d.%d+cuda%s", code / 10000, code / 100 % 100, code % 100,
             node_text("nccl_cuda"));
    if (level == INFO && since(22)) info(LOG_ALL, "%s", text);
    else fprintf(output, "%s\n", text);
    fflush(output);
}

const char *ncclGetLastError(ncclComm_t comm) { return last_error; }

const char *ncclGetErrorString(ncclResult_t result) {
    switch (result) {
    case ncclSuccess: return "no error";
    case ncclUnhandledCudaError: return "unhandled cuda error (run with NCCL_DEBUG=INFO for details)";
    case ncclSystemError: return "unhandled system error (run with NCCL_DEBUG=INFO for details)";
    case ncclInternalError: return "internal error - please report this issue to the NCCL developers";
    case ncclInvalidArgument: return "invalid argument (run with NCCL_DEBUG=WARN for details)";
    case ncclInvalidUsage: return "invalid usage (run with NCCL_DEBUG=WARN for details)";
    case ncclRemoteError: return "remote process exited or there was a network error";
    case ncclInProgress: return "NCCL operation in progress";
    default: return "unknown result code";
    }
}
