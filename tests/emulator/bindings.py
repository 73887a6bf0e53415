"""The parts of NVIDIA's Python bindings that the package uses: tensor maps, and one cuBLAS call."""

import ctypes
from types import SimpleNamespace

from tests.emulator import modules, products


def _enum(prefix, **values):
    return SimpleNamespace(**{prefix + name: value for name, value in values.items()})


def _encoder(name, library):
    def encode(data_type, rank, address, shape, strides, *rest):
        *rest, interleave, swizzle, _, fill = rest
        assert (interleave, swizzle, fill) == (0, 3, 0), "only this style is emulated"
        memory = ctypes.create_string_buffer(128)
        wide = [(ctypes.c_uint64 * len(sizes))(*sizes) for sizes in (shape, strides)]
        rest = [(ctypes.c_int * len(v))(*v) if isinstance(v, list) else v for v in rest]
        function = getattr(library(), name)
        status = function(memory, data_type, rank, ctypes.c_void_p(address), *wide, *rest)
        return status, SimpleNamespace(getPtr=lambda: ctypes.addressof(memory))

    return encode


def driver_of(library):
    return SimpleNamespace(
        cuuint32_t=int,
        cuuint64_t=int,
        CUtensorMapDataType=_enum(
            "CU_TENSOR_MAP_DATA_TYPE_", FLOAT16=6, FLOAT32=7, BFLOAT16=9, TFLOAT32=11
        ),
        CUtensorMapInterleave=_enum("CU_TENSOR_MAP_INTERLEAVE_", NONE=0),
        CUtensorMapSwizzle=SimpleNamespace(CU_TENSOR_MAP_SWIZZLE_128B=3),
        CUtensorMapL2promotion=_enum("CU_TENSOR_MAP_L2_PROMOTION_", L2_128B=2),
        CUtensorMapFloatOOBfill=_enum("CU_TENSOR_MAP_FLOAT_OOB_FILL_", NONE=0),
        cuTensorMapEncodeTiled=_encoder("cuTensorMapEncodeTiled", library),
        cuTensorMapEncodeIm2col=_encoder("cuTensorMapEncodeIm2col", library),
    )


LIBRARIES = {
    "cuda.bindings.driver": driver_of(modules.scheduler),
    "nvmath": SimpleNamespace(CudaDataType=products.DATA_TYPES),
    "nvmath.bindings.cublas": products.cublas,
}
