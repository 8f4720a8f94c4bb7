// libnccl: a communicator's life, with the checks of init.cc in their order.
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "nccl_sim.h"

static long bus_id(int gpu) { return gpu_int(gpu, "bus") << 12; }

// What the CUDA runtime does at first use: it keeps the current context, or else takes device 0.
static ncclResult_t enter_runtime(CUcontext *context) {
    if (parse_version(node_text("nccl_cuda")).major > driver_api_version() / 1000)
        return fail(ncclUnhandledCudaError, AT_GET_DEVICE,
                    "Cuda failure 'CUDA driver version is insufficient for CUDA runtime version'");
    CUresult error = cuInit(0) ?: cuCtxGetCurrent(context);
    if (error) return runtime_failure(AT_GET_DEVICE, error);
    if (!*context) error = cuDevicePrimaryCtxRetain(context, 0) ?: cuCtxSetCurrent(*context);
    if (!error && !((*context)->primary && (*context)->references)) error = CUDA_ERROR_INVALID_CONTEXT;
    return error ? runtime_failure(AT_FIRST_USE, error) : ncclSuccess;
}

static uint64_t host_hash(void) {
    static uint64_t cached;
    if (cached) return cached;
    const char *name = setting_text("NCCL_HOSTID");
    if (name) info(LOG_ENV, "NCCL_HOSTID set by environment to %s", name);
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    return cached = hash(name ?: host, strlen(name ?: host));
}

static ncclResult_t choose_network(const char *interface) {
    static bool described;
    const char *wanted = setting_text("NCCL_NET");
    if (!described) {
        info(LOG_INIT | LOG_NET, "NET/IB : No device found.");
        info(LOG_INIT | LOG_NET, "NET/Socket : Using [0]%s", interface);
        described = true;
    }
    if (wanted && strcasecmp(wanted, "Socket")) {
        if (since(27)) return fail(ncclInvalidUsage, AT_NO_NETWORK, "Failed to initialize any NET plugin");
        return fail(ncclInvalidUsage, AT_NO_NETWORK, "Error: network %s not found.", wanted);
    }
    if (since(32)) warn(AT_RMA_SOCKET, "RMA/Socket : rma_socket requires GDRCopy; and GDR Copy is not available");
    info(LOG_INIT, "Using network Socket");
    return ncclSuccess;
}

// NCCL takes a handle for every GPU of the machine, in use or not.
static ncclResult_t survey_gpus(void) {
    const int gpu_is_lost = 15;
    int error = injected_fault("nvmlInit", NO_GPU);
    if (error) return fail(ncclSystemError, AT_NVML_INIT, "nvmlInit_v2() failed: %s", nvml_error_text(error));
    for (int gpu = 0; gpu < node_int("gpus"); gpu++) {
        error = gpu_int(gpu, "lost") ? gpu_is_lost : injected_fault("nvmlDeviceGetHandleByIndex", gpu);
        if (error)
            return fail(ncclSystemError, AT_NVML_HANDLE, "nvmlDeviceGetHandleByIndex(%d) failed: %s", gpu,
                        nvml_error_text(error));
    }
    return ncclSuccess;
}

// The lines of a slow start differ from each other, as a real start's do, unless the node gives its own.
static void start_slowly(double seconds) {
    long interval = node_int("init_line_seconds");
    for (int channel = 0; interval && seconds > interval; seconds -= interval, channel++) {
        spend(interval);
        if (*node_text("init_line")) info(LOG_ALL, "%s", node_text("init_line"));
        else info(LOG_INIT, "Channel %02d/64 : 0", channel);
    }
    spend(seconds);
}

static ncclResult_t check_gpus_differ(const Peer *self, const Peer *peers) {
    static Setting sharing = {"NCCL_MULTI_RANK_GPU_ENABLE", 0};
    for (const Peer *a = peers; a < peers + self->ranks; a++)
        for (const Peer *b = peers; b < peers + self->ranks; b++) {
            if (a == b || a->host != b->host || a->gpu != b->gpu) continue;
            // Before 2.30 only the two ranks notice, and MIG instances count as one GPU.
            if (!since(30) && a->rank == self->rank)
                return fail(ncclInvalidUsage, AT_DUPLICATE_GPU,
                            "Duplicate GPU detected : rank %d and rank %d both on CUDA device %lx", a->rank, b->rank,
                            bus_id(a->gpu));
            if (since(30) && a->slice == b->slice && !setting_value(&sharing))
                return fail(ncclInvalidUsage, AT_DUPLICATE_GPU,
                            "Multiple Ranks are using the same GPU/Partition. Set NCCL_MULTI_RANK_GPU_ENABLE=1 to "
                            "enable this configuration.");
        }
    return ncclSuccess;
}

static ncclResult_t check_versions_match(const Peer *self, const Peer *peers) {
    for (const Peer *peer = peers; since(23) && peer < peers + self->ranks; peer++)
        if (peer->version != self->version)
            return fail(ncclInvalidUsage, AT_VERSIONS,
                        "Mismatched NCCL version detected : rank %d version %d rank %d version %d", peer->rank,
                        peer->version, self->rank, self->version);
    return ncclSuccess;
}

static void log_init(ncclComm_t comm, bool starting) {
    const Peer *self = &comm->self;
    char prefix[32] = "";
    if (starting && since(29)) snprintf(prefix, sizeof prefix, "[Rank %d] ", self->rank);
    info(LOG_INIT,
         "%sncclCommInitRank comm %p rank %d nranks %d cudaDev %d nvmlDev %d busId %lx commId 0x%lx - Init %s", prefix,
         comm, self->rank, self->ranks, comm->context->device, self->gpu, bus_id(self->gpu), comm->id,
         starting ? "START" : "COMPLETE");
}

// The node's delay is laid to the kernels, and given in the node's own seconds.
static void log_timings(const Peer *self, double kernels) {
    if (!since(22)) return;
    info(LOG_INIT,
         "Init timings%s: rank %d nranks %d total %.2f (kernels %.2f, %sbootstrap 0.00, allgathers 0.00, topo 0.00, "
         "graphs 0.00, connections 0.00, rest 0.00)",
         since(23) ? " - ncclCommInitRank" : "", self->rank, self->ranks, kernels, kernels,
         since(23) ? "alloc 0.00, " : "");
}

static void log_placement(ncclComm_t comm) {
    const Peer *self = &comm->self, *peers = comm->shared->peers;
    int hosts = 0, local_ranks = 0, local_rank = 0;
    for (int rank = 0; rank < self->ranks; rank++) {
        int first = 0;
        while (peers[first].host != peers[rank].host) first++;
        hosts += first == rank;
        local_ranks += peers[rank].host == self->host;
        local_rank += peers[rank].host == self->host && rank < self->rank;
    }
    info(LOG_INIT, "comm %p rank %d nRanks %d nNodes %d localRanks %d localRank %d MNNVL 0", comm, self->rank,
         self->ranks, hosts, local_ranks, local_rank);
}

// Links wait for the first collective only if every rank has cuMem.
static bool connects_later(ncclComm_t comm) {
    static Setting runtime_connect = {"NCCL_RUNTIME_CONNECT", 1};
    for (int rank = 0; rank < comm->self.ranks; rank++)
        if (!comm->shared->peers[rank].cumem) return false;
    return since(22) && setting_value(&runtime_connect);
}

// A rank that fails here keeps its sockets, so the others wait until its process ends.
static ncclResult_t form_group(ncclComm_t comm, const ncclUniqueId *id) {
    if (since(23)) log_init(comm, true);
    TRY(join_ring(comm, id));
    if (!since(23)) log_init(comm, true);
    TRY(check_versions_match(&comm->self, comm->shared->peers));
    TRY(check_gpus_differ(&comm->self, comm->shared->peers));
    TRY(ring_barrier(comm));
    log_placement(comm);
    if (!connects_later(comm)) TRY(connect_ring(comm));
    TRY(run_diagnostics(comm));
    TRY(ring_barrier(comm));
    log_init(comm, false);
    return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t *created, int ranks, ncclUniqueId id, int rank) {
    static bool driver_logged;
    if (!driver_logged) info(LOG_INIT, "cudaDriverVersion %d", driver_api_version());
    driver_logged = true;
    CUcontext context = NULL;
    const char *interface;
    TRY(enter_runtime(&context));
    TRY(find_interface(&interface));
    show_version(rank);
    if (rank < 0 || rank >= ranks || ranks > MAX_RANKS)
        return fail(ncclInvalidArgument, AT_INVALID_RANK, "Invalid rank requested : %d/%d", rank, ranks);
    TRY(choose_network(interface));
    TRY(survey_gpus());
    double delay = take_delay(__func__);
    start_slowly(delay);
    TRY(injected_fault(__func__, context->gpu));

    struct stat shm = {0};
    stat("/dev/shm", &shm);
    Peer self = {.rank = rank,
                 .ranks = ranks,
                 .version = version_code(),
                 .gpu = context->gpu,
                 .slice = context->slice,
                 .host = host_hash(),
                 .shm_device = shm.st_dev,
                 .cumem = cumem_enabled()};
    ncclComm_t comm = malloc(sizeof *comm);
    *comm = (struct ncclComm){.self = self, .context = context, .id = hash(&id, sizeof id)};
    *created = NULL;
    TRY(form_group(comm, &id));
    log_timings(&self, delay);
    *created = comm;
    return ncclSuccess;
}

static void disconnect(ncclComm_t comm, const char *how) {
    close(comm->previous);
    close(comm->next);
    while (comm->segment_count) close(comm->segments[--comm->segment_count]);
    info(LOG_INIT, "comm %p rank %d nranks %d cudaDev %d busId %lx - %s COMPLETE", comm, comm->self.rank,
         comm->self.ranks, comm->context->device, bus_id(comm->self.gpu), how);
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
    if (!comm) return ncclSuccess;
    sim_finish(comm->context);
    disconnect(comm, "Destroy");
    munmap(comm->shared, shared_size(comm->self.ranks));
    free(comm);
    return ncclSuccess;
}

// The memory stays, since another thread may still be waking from a collective.
ncclResult_t ncclCommAbort(ncclComm_t comm) {
    if (!comm || atomic_exchange(&comm->aborted, true)) return ncclSuccess;
    announce_change(comm->shared);
    disconnect(comm, "Abort");
    return ncclSuccess;
}

// Only a network link can tell that its peer has gone.
ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *error) {
    if (!comm) return fail(ncclInvalidArgument, AT_NULL_ARGUMENT, "ncclGetAsyncError : comm argument is NULL");
    struct pollfd neighbours[] = {{.fd = comm->previous}, {.fd = comm->next}};
    bool lost = comm->uses_network && !comm->aborted && poll(neighbours, LENGTH(neighbours), 0) > 0;
    *error = lost ? peer_closed() : ncclSuccess;
    return ncclSuccess;
}

ncclResult_t ncclCommCount(const ncclComm_t comm, int *count) {
    *count = comm->self.ranks;
    return ncclSuccess;
}

ncclResult_t ncclCommUserRank(const ncclComm_t comm, int *rank) {
    *rank = comm->self.rank;
    return ncclSuccess;
}

ncclResult_t ncclCommCuDevice(const ncclComm_t comm, int *device) {
    *device = comm->context->device;
    return ncclSuccess;
}
