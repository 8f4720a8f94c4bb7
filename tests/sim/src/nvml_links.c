// libnvidia-ml: PCIe, NVLink, the fabric, and paths between GPUs.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "nvml_sim.h"

#define NVIDIA 0x10de
#define NVSWITCH_DEVICE 0x1af1
#define NVSWITCH_FIRST_BUS 0xc4
#define NVSWITCHES 6

static void describe_pci(unsigned bus, unsigned device_id, nvmlPciInfo_t *pci) {
    *pci = (nvmlPciInfo_t){.bus = bus, .pciDeviceId = device_id << 16 | NVIDIA};
    snprintf(pci->busIdLegacy, sizeof pci->busIdLegacy, NVML_DEVICE_PCI_BUS_ID_LEGACY_FMT, 0, bus & 0xff, 0);
    snprintf(pci->busId, sizeof pci->busId, NVML_DEVICE_PCI_BUS_ID_FMT, 0, bus, 0);
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t *pci) {
    QUERY(device);
    describe_pci(gpu_int(gpu, "bus"), gpu_int(gpu, "pci_device"), pci);
    return NVML_SUCCESS;
}

#define PCIE_QUERY(function, key)                                                                                      \
    nvmlReturn_t function(nvmlDevice_t device, unsigned *value) {                                                      \
        QUERY(device);                                                                                                 \
        *value = gpu_int(gpu, key);                                                                                    \
        return NVML_SUCCESS;                                                                                           \
    }

PCIE_QUERY(nvmlDeviceGetCurrPcieLinkWidth, "pcie_width")
PCIE_QUERY(nvmlDeviceGetMaxPcieLinkWidth, "pcie_max_width")
PCIE_QUERY(nvmlDeviceGetCurrPcieLinkGeneration, "pcie_generation")
PCIE_QUERY(nvmlDeviceGetMaxPcieLinkGeneration, "pcie_max_generation")

static nvmlReturn_t check_link(int gpu, unsigned link) {
    if (!gpu_int(gpu, "nvlinks")) return NVML_ERROR_NOT_SUPPORTED;
    return link < gpu_int(gpu, "nvlinks") ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t device, unsigned link, nvmlEnableState_t *active) {
    QUERY(device);
    TRY(check_link(gpu, link));
    *active = link >= gpu_int(gpu, "nvlinks_down");
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetNvLinkRemoteDeviceType(nvmlDevice_t device, unsigned link, nvmlIntNvLinkDeviceType_t *type) {
    QUERY(device);
    TRY(check_link(gpu, link));
    *type = gpu_int(gpu, "nvlink_peer") < 0 ? NVML_NVLINK_DEVICE_TYPE_SWITCH : NVML_NVLINK_DEVICE_TYPE_GPU;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo_v2(nvmlDevice_t device, unsigned link, nvmlPciInfo_t *pci) {
    QUERY(device);
    TRY(check_link(gpu, link));
    int peer = gpu_int(gpu, "nvlink_peer");
    if (peer < 0) describe_pci(NVSWITCH_FIRST_BUS + link % NVSWITCHES, NVSWITCH_DEVICE, pci);
    else describe_pci(gpu_int(peer, "bus"), gpu_int(peer, "pci_device"), pci);
    return NVML_SUCCESS;
}

// Only the links' error counters. Blackwell has other fields for them than earlier GPUs.
nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t *fields) {
    QUERY(device);
    bool blackwell = parse_version(gpu_text(gpu, "capability")).major >= 10;
    unsigned first = blackwell ? NVML_FI_DEV_NVLINK_COUNT_XMIT_PACKETS : NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY;
    unsigned last = blackwell ? NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS : NVML_FI_DEV_NVLINK_ERROR_DL_CRC;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    for (nvmlFieldValue_t *field = fields; field < fields + count; field++) {
        bool known = first <= field->fieldId && field->fieldId <= last;
        field->nvmlReturn = known ? check_link(gpu, field->scopeId) : NVML_ERROR_NOT_SUPPORTED;
        field->valueType = NVML_VALUE_TYPE_UNSIGNED_LONG_LONG;
        double old = atof(node_text("gpu.%d.nvlink_errors.%u", gpu, field->fieldId));
        double rate = atof(node_text("gpu.%d.nvlink_errors_per_second.%u", gpu, field->fieldId));
        field->value.ullVal = field->scopeId ? 0 : old + rate * (now.tv_sec + now.tv_nsec / 1e9);
    }
    return NVML_SUCCESS;
}

static nvmlGpuFabricState_t fabric_state(void) {
    const char *state = node_text("fabric");
    if (!strcmp(state, "ready")) return NVML_GPU_FABRIC_STATE_COMPLETED;
    if (!strcmp(state, "in-progress")) return NVML_GPU_FABRIC_STATE_IN_PROGRESS;
    if (!strcmp(state, "not-started")) return NVML_GPU_FABRIC_STATE_NOT_STARTED;
    return NVML_GPU_FABRIC_STATE_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetGpuFabricInfo(nvmlDevice_t device, nvmlGpuFabricInfo_t *info) {
    QUERY(device);
    *info = (nvmlGpuFabricInfo_t){.state = fabric_state(), .status = gpu_int(gpu, "fabric_status")};
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetGpuFabricInfoV(nvmlDevice_t device, nvmlGpuFabricInfoV_t *info) {
    QUERY(device);
    // A driver refuses structures newer than itself; the third version came with CUDA 13.
    if (info->version == nvmlGpuFabricInfo_v3 && driver_api_version() >= 13000)
        info->healthSummary = NVML_GPU_FABRIC_HEALTH_SUMMARY_NOT_SUPPORTED;
    else if (info->version != nvmlGpuFabricInfo_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    // The third version only adds to the end of the second.
    *(nvmlGpuFabricInfo_v2_t *)info = (nvmlGpuFabricInfo_v2_t){.version = info->version,
                                                               .state = fabric_state(),
                                                               .status = gpu_int(gpu, "fabric_status"),
                                                               .healthMask = gpu_int(gpu, "fabric_health")};
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetTopologyCommonAncestor(nvmlDevice_t device, nvmlDevice_t other,
                                                 nvmlGpuTopologyLevel_t *level) {
    QUERY(device);
    TRY(check_query(__func__, other));
    switch (pcie_path(gpu, ((Handle *)other)->gpu)) {
    case PATH_LOC: *level = NVML_TOPOLOGY_INTERNAL; break;
    case PATH_PXB: *level = NVML_TOPOLOGY_MULTIPLE; break;
    case PATH_PHB: *level = NVML_TOPOLOGY_NODE; break;
    default: *level = NVML_TOPOLOGY_SYSTEM;
    }
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetP2PStatus(nvmlDevice_t device, nvmlDevice_t other, nvmlGpuP2PCapsIndex_t capability,
                                    nvmlGpuP2PStatus_t *status) {
    QUERY(device);
    TRY(check_query(__func__, other));
    int peer = ((Handle *)other)->gpu;
    if (p2p_between(gpu, peer) == P2P_UNSUPPORTED) *status = NVML_P2P_STATUS_CHIPSET_NOT_SUPPORTED;
    else if (capability == NVML_P2P_CAPS_INDEX_NVLINK && !nvlinked(gpu, peer)) *status = NVML_P2P_STATUS_NOT_SUPPORTED;
    else *status = NVML_P2P_STATUS_OK;
    return NVML_SUCCESS;
}
