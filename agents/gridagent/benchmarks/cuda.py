"""As much of the CUDA driver's interface as the benchmark needs. It comes with the driver, so nodes need no toolkit.

Nothing is freed, because the process ends with its one measurement.
"""

import ctypes
import sys
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p

_LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_OUT_OF_MEMORY = 2
_MULTIPROCESSOR_COUNT, _INTEGRATED = 16, 18
_THREADS_PER_BLOCK, _BLOCKS_PER_MULTIPROCESSOR = 256, 32


class CudaError(Exception):
    pass


class OutOfMemory(CudaError):
    pass


class Device:
    """The first that CUDA_VISIBLE_DEVICES names."""

    def __init__(self) -> None:
        try:
            self._driver = ctypes.CDLL(_LIBRARY)
        except OSError:
            raise CudaError(f"the driver's library, {_LIBRARY}, could not be loaded") from None
        self._device, context = c_int(), c_void_p()
        self._call("cuInit", c_uint(0))
        self._call("cuDeviceGet", byref(self._device), c_int(0))
        self._call("cuDevicePrimaryCtxRetain", byref(context), self._device)
        self._call("cuCtxSetCurrent", context)
        self._blocks = self._attribute(_MULTIPROCESSOR_COUNT) * _BLOCKS_PER_MULTIPROCESSOR
        self.shares_host_memory = bool(self._attribute(_INTEGRATED))

    def _call(self, function: str, *arguments: object) -> None:
        if code := getattr(self._driver, function)(*arguments):
            name = c_char_p()
            self._driver.cuGetErrorName(code, byref(name))
            kind = OutOfMemory if code == _OUT_OF_MEMORY else CudaError
            raise kind(f"{function} gave {name.value.decode() if name.value else f'error {code}'}")

    def _attribute(self, which: int) -> int:
        value = c_int()
        self._call("cuDeviceGetAttribute", byref(value), c_int(which), self._device)
        return value.value

    def free_bytes(self) -> int:
        free, total = c_size_t(), c_size_t()
        self._call("cuMemGetInfo_v2", byref(free), byref(total))
        return free.value

    def allocate(self, size: int) -> int:
        address = c_uint64()
        self._call("cuMemAlloc_v2", byref(address), c_size_t(size))
        return address.value

    def allocate_pinned_on_host(self, size: int) -> c_void_p:
        pointer = c_void_p()
        self._call("cuMemAllocHost_v2", byref(pointer), c_size_t(size))
        return pointer

    def copy(self, target: int, source: int, size: int) -> None:
        self._call("cuMemcpyDtoD_v2", c_uint64(target), c_uint64(source), c_size_t(size))

    def upload(self, target: int, source: object, size: int) -> None:
        self._call("cuMemcpyHtoD_v2", c_uint64(target), source, c_size_t(size))

    def write_word(self, address: int, value: int) -> None:
        self.upload(address, byref(c_uint64(value)), 8)

    def read_word(self, address: int) -> int:
        value = c_uint64()
        self._call("cuMemcpyDtoH_v2", byref(value), c_uint64(address), c_size_t(8))
        return value.value

    def compile(self, ptx: bytes, *names: str) -> list[c_void_p]:
        module, kernels = c_void_p(), [c_void_p() for _ in names]
        self._call("cuModuleLoadData", byref(module), c_char_p(ptx))
        for kernel, name in zip(kernels, names, strict=True):
            self._call("cuModuleGetFunction", byref(kernel), module, name.encode())
        return kernels

    def launch(self, kernel: c_void_p, *arguments: int) -> None:
        """Every argument is 64 bits wide."""
        values = [c_uint64(each) for each in arguments]
        pointers = (c_void_p * len(values))(*map(ctypes.addressof, values))
        shape = map(c_uint, (self._blocks, 1, 1, _THREADS_PER_BLOCK, 1, 1))
        self._call("cuLaunchKernel", kernel, *shape, c_uint(0), None, pointers, None)

    def synchronise(self) -> None:
        self._call("cuCtxSynchronize")
