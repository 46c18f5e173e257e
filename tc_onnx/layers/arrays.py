"""The libraries whose arrays a layer can work on where they lie."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from ctypes import c_size_t
from typing import Any, NamedTuple

import numpy as np

from tc_onnx.errors import InputError, RunError
from tc_onnx.layers.memory import HUGE_BYTES, Footprint, ask_for_huge_pages
from tc_onnx.layers.signature import Form

_GPU_ALIGNMENT = 16
_DATA_FIELD = object.__basicsize__  # NumPy's binary interface puts an array's address right after the object's header
_word_at = c_size_t.from_address


class Device(NamedTuple):
    gpu: int | None = None
    driver: str | None = None


class Description(NamedTuple):
    form: Form
    device: Device
    is_dense: bool  # row-major and aligned, as a kernel needs it
    is_writable: bool


# An outline of some arrays, which is equal only where their descriptions are, and their addresses.
Survey = tuple[list[Any], list[int]]


class Library(ABC):
    name: str
    is_synchronous = False  # whether the GPU must be idle before and after a call, since its streams are unknown

    @abstractmethod
    def survey(self, arrays: Sequence[Any]) -> Survey:
        """Every call pays for this, so it is one pass."""

    @abstractmethod
    def describe(self, array: Any) -> Description: ...

    @abstractmethod
    def empty(self, form: Form, device: Device) -> Any: ...

    def address(self, array: Any) -> int:
        return self.survey([array])[1][0]

    def footprint(self, array: Any) -> Footprint:
        return Footprint(self.address(array), array.shape, array.strides, array.itemsize)

    def assign(self, target: Any, source: Any) -> None:
        target[...] = source

    def scalar(self, value: np.generic, device: Device) -> Any:
        self.assign(array := self.empty(Form(value.dtype.name, ()), device), value.item())
        return array

    def stream(self, device: Device) -> int | None:
        return None

    def wrote(self, arrays: Sequence[Any]) -> None:  # noqa: B027
        """Called after the caller's arrays were written."""


class _NumPy(Library):
    name = "NumPy"

    def survey(self, arrays: Sequence[Any]) -> Survey:
        outline: list[Any] = []
        addresses = []
        for x in arrays:
            outline += type(x), x.dtype, x.shape, x.flags.num
            addresses.append(_word_at(id(x) + _DATA_FIELD).value)  # `x.ctypes.data` is far slower
        return outline, addresses

    def describe(self, array: Any) -> Description:
        if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray):  # `np.ma` is slow to import
            raise InputError("a masked array cannot be used; fill it first")
        flags = array.flags
        is_dense = flags.c_contiguous and flags.aligned and array.dtype.isnative
        return Description(Form(array.dtype.name, array.shape), Device(), is_dense, flags.writeable)

    def empty(self, form: Form, device: Device) -> Any:
        try:
            return np.empty(form.shape, numpy_dtype(form.dtype))
        except (MemoryError, ValueError):
            raise RunError(f"there is not enough memory for an array of shape {form.shape}") from None

    def scalar(self, value: np.generic, device: Device) -> Any:
        return np.asarray(value)


class _PyTorch(Library):
    name = "PyTorch"

    def __init__(self) -> None:
        self.torch: Any = sys.modules["torch"]
        self._cpu = self.torch.device("cpu")
        self._increment_versions = self.torch._C._increment_version

    def survey(self, arrays: Sequence[Any]) -> Survey:
        outline: list[Any] = []
        addresses = []
        for x in arrays:
            addresses.append(address := x.data_ptr())
            offset = address % _GPU_ALIGNMENT if address else None
            outline += x.dtype, x.shape, x.is_cpu or x.device, offset, x.is_contiguous() or x.stride(), x.is_neg()
        return outline, addresses

    def describe(self, array: Any) -> Description:
        if array.device.type not in ("cpu", "cuda") or array.layout != self.torch.strided or array.is_nested:
            raise InputError(f"a tensor must be a plain one on a CPU or CUDA device, not {array.layout} {array.device}")
        is_absent = array.numel() and not array.data_ptr()
        if is_absent and not array._is_zerotensor():  # as autograd makes them
            raise InputError("a tensor has no memory")
        is_aligned = not array.data_ptr() % (_GPU_ALIGNMENT if array.is_cuda else array.element_size())
        is_dense = array.is_contiguous() and is_aligned and not array.is_neg() and not is_absent
        is_expanded = any(size > 1 and not step for size, step in zip(array.shape, array.stride(), strict=True))
        form = Form(str(array.dtype).removeprefix("torch."), tuple(array.shape))
        device = Device(array.device.index, "cuda-bindings") if array.is_cuda else Device()
        return Description(form, device, is_dense, array.is_contiguous() or not is_expanded)

    def empty(self, form: Form, device: Device) -> Any:
        place = self._cpu if device.gpu is None else device.gpu
        tensor = self.torch.empty(size=form.shape, dtype=getattr(self.torch, form.dtype), device=place)
        if tensor.nbytes >= HUGE_BYTES and device.gpu is None:
            ask_for_huge_pages(tensor.data_ptr(), tensor.nbytes)
        return tensor

    def address(self, array: Any) -> int:
        address: int = array.data_ptr()
        return address

    def footprint(self, array: Any) -> Footprint:
        strides = [stride * array.itemsize for stride in array.stride()]
        return Footprint(array.data_ptr(), array.shape, strides, array.itemsize)

    def assign(self, target: Any, source: Any) -> None:
        with self.torch.no_grad():
            target[...] = source

    def stream(self, device: Device) -> int | None:
        return None if device.gpu is None else self.torch.cuda.current_stream(device.gpu).cuda_stream or None

    def wrote(self, arrays: Sequence[Any]) -> None:
        self._increment_versions(arrays)  # or autograd would trust what it has saved of them


class _CudaInterface(Library):
    """Any array on the first GPU that has `__cuda_array_interface__`. Nothing can be allocated like it."""

    name = "CUDA"
    is_synchronous = True

    def survey(self, arrays: Sequence[Any]) -> Survey:
        outline = [(type(x), self.describe(x)) for x in arrays]
        return outline, [int(x.__cuda_array_interface__["data"][0]) for x in arrays]

    def describe(self, array: Any) -> Description:
        interface = array.__cuda_array_interface__
        if interface.get("mask") is not None:
            raise InputError("a masked array cannot be used; fill it first")
        # NumPy alone would take bfloat16's spelling for raw bytes.
        dtype = numpy_dtype("bfloat16") if interface["typestr"] == "<V2" else np.dtype(interface["typestr"])
        shape, (address, is_read_only) = tuple(interface["shape"]), interface["data"]
        is_dense = _is_row_major(shape, interface.get("strides"), dtype.itemsize) and not address % _GPU_ALIGNMENT
        return Description(Form(dtype.name, shape), self._device(array), is_dense or 0 in shape, not is_read_only)

    def footprint(self, array: Any) -> Footprint:
        interface = array.__cuda_array_interface__
        itemsize = np.dtype(interface["typestr"]).itemsize
        return Footprint(int(interface["data"][0]), interface["shape"], interface.get("strides"), itemsize)

    def empty(self, form: Form, device: Device) -> Any:
        raise InputError(
            "such arrays cannot be allocated or copied here: give outputs=, and arrays that are contiguous, "
            f"apart from each other, and start at a multiple of {_GPU_ALIGNMENT} bytes"
        )

    def _device(self, array: Any) -> Device:
        return Device(0)


class _CuPy(_CudaInterface):
    name = "CuPy"
    is_synchronous = False

    def __init__(self) -> None:
        self.cupy: Any = sys.modules["cupy"]

    def empty(self, form: Form, device: Device) -> Any:
        with self.cupy.cuda.Device(device.gpu):
            return self.cupy.empty(form.shape, numpy_dtype(form.dtype))

    def stream(self, device: Device) -> int | None:
        return self.cupy.cuda.get_current_stream(device.gpu).ptr or None

    def _device(self, array: Any) -> Device:
        return Device(array.device.id, "cuda-bindings")


class _PyCuda(_CudaInterface):
    name = "PyCUDA"
    is_synchronous = False

    def empty(self, form: Form, device: Device) -> Any:
        return sys.modules["pycuda.gpuarray"].empty(form.shape, numpy_dtype(form.dtype))

    def scalar(self, value: np.generic, device: Device) -> Any:
        return sys.modules["pycuda.gpuarray"].to_gpu(np.asarray(value))

    def _device(self, array: Any) -> Device:
        return Device(0, "pycuda")


NUMPY = _NumPy()

_CLASSES = {("torch", "Tensor"): _PyTorch, ("cupy", "ndarray"): _CuPy, ("pycuda.gpuarray", "GPUArray"): _PyCuda}
_instances: dict[type[Library], Library] = {_NumPy: NUMPY}
_by_type: dict[type, Library | None] = dict.fromkeys((bool, int, float))


def library_of(array: Any) -> Library | None:
    """None for what is no array."""
    if type(array) not in _by_type:
        kind = _kind_of(array)
        _by_type[type(array)] = _instances.setdefault(kind, kind()) if kind else None
    return _by_type[type(array)]


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        import ml_dtypes  # noqa: F401  # which teaches NumPy the name
    try:
        return np.dtype(name)
    except TypeError:
        raise InputError(f"the language has no type like {name}") from None


def _kind_of(array: Any) -> type[Library] | None:
    if issubclass(type(array), np.ndarray):  # and not a proxy that only claims the class, since its fields are read
        return _NumPy
    for (module, name), kind in _CLASSES.items():
        if isinstance(array, getattr(sys.modules.get(module), name, ())):
            return kind
    return _CudaInterface if hasattr(array, "__cuda_array_interface__") else None


def _is_row_major(shape: Sequence[int], strides: Sequence[int] | None, step: int) -> bool:
    for size, stride in zip(reversed(shape), reversed(strides or ()), strict=False):
        if size > 1 and stride != step:
            return False
        step *= size
    return True
