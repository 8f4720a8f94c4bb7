"""CUDA's virtual memory calls, which NCCL calls cuMem: GPU memory that is shared as a file descriptor."""

from __future__ import annotations

from ctypes import byref, c_int, c_size_t, c_uint64

from runtime.cuda_driver import AccessDescription, AllocationProperties, Cuda, Location

ATTRIBUTE_VMM_SUPPORTED = 102
ATTRIBUTE_POSIX_FD_SUPPORTED = 103
ALLOCATION_PINNED = 1
HANDLE_POSIX_FD = 1
LOCATION_DEVICE = 1
GRANULARITY_MINIMUM = 0
ACCESS_READ_WRITE = 3


class Vmm:
    def __init__(self, cuda: Cuda, ordinal: int) -> None:
        self.cuda = cuda
        self.device = cuda.device(ordinal)
        self.location = Location(LOCATION_DEVICE, self.device)

    def supported(self) -> bool:
        answer = c_int()
        for attribute in (ATTRIBUTE_VMM_SUPPORTED, ATTRIBUTE_POSIX_FD_SUPPORTED):
            self.cuda.call("cuDeviceGetAttribute", byref(answer), attribute, self.device)
            if not answer.value:
                return False
        return True

    def create(self, at_least: int) -> tuple[int, int, int]:
        """A new allocation's address, its size, and a descriptor for another process."""
        properties = AllocationProperties(ALLOCATION_PINNED, HANDLE_POSIX_FD, self.location)
        granularity, handle, descriptor = c_size_t(), c_uint64(), c_int()
        self.cuda.call("cuMemGetAllocationGranularity", byref(granularity), byref(properties), GRANULARITY_MINIMUM)
        size = -(-at_least // granularity.value) * granularity.value
        self.cuda.call("cuMemCreate", byref(handle), size, byref(properties), 0)
        self.cuda.call("cuMemExportToShareableHandle", byref(descriptor), handle, HANDLE_POSIX_FD, 0)
        return self._map(handle, size), size, descriptor.value

    def open(self, descriptor: int, size: int) -> int:
        handle = c_uint64()
        # The descriptor itself goes in the pointer's place.
        self.cuda.call("cuMemImportFromShareableHandle", byref(handle), descriptor, HANDLE_POSIX_FD)
        return self._map(handle, size)

    def _map(self, handle: c_uint64, size: int) -> int:
        address = c_uint64()
        self.cuda.call("cuMemAddressReserve", byref(address), size, 0, 0, 0)
        self.cuda.call("cuMemMap", address, size, 0, handle, 0)
        self.cuda.call("cuMemSetAccess", address, size, byref(AccessDescription(self.location, ACCESS_READ_WRITE)), 1)
        return address.value
