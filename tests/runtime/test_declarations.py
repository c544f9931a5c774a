"""Holds our declarations of the driver and of NVRTC against NVIDIA's headers.

Usage: test_declarations.py SOURCE_ROOT COMPILER...
"""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT, COMPILER = Path(sys.argv[1]), sys.argv[2:]
TOOLKIT = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "include"
INCLUDES = """
#include <cuda.h>
#include <cudaTypedefs.h>
#include <nvrtc.h>
#include "runtime/driver.h"
#include "runtime/nvrtc.h"
"""

CONSTANTS = {
    "DRIVER_OK": "CUDA_SUCCESS",
    "DRIVER_INVALID_VALUE": "CUDA_ERROR_INVALID_VALUE",
    "DRIVER_OUT_OF_MEMORY": "CUDA_ERROR_OUT_OF_MEMORY",
    "DRIVER_NOT_INITIALIZED": "CUDA_ERROR_NOT_INITIALIZED",
    "DRIVER_STUB_LIBRARY": "CUDA_ERROR_STUB_LIBRARY",
    "DRIVER_NO_DEVICE": "CUDA_ERROR_NO_DEVICE",
    "DRIVER_INVALID_CONTEXT": "CUDA_ERROR_INVALID_CONTEXT",
    "DRIVER_INVALID_PTX": "CUDA_ERROR_INVALID_PTX",
    "DRIVER_PTX_TOO_NEW": "CUDA_ERROR_UNSUPPORTED_PTX_VERSION",
    "DRIVER_NOT_FOUND": "CUDA_ERROR_NOT_FOUND",
    "DRIVER_LAUNCH_FAILED": "CUDA_ERROR_LAUNCH_FAILED",
    "DRIVER_NOT_SUPPORTED": "CUDA_ERROR_NOT_SUPPORTED",
    "DRIVER_MISMATCH": "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH",
    "DRIVER_CAPTURE_UNSUPPORTED": "CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED",
    "DEVICE_CLOCK_KHZ": "CU_DEVICE_ATTRIBUTE_CLOCK_RATE",
    "DEVICE_SM_COUNT": "CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT",
    "DEVICE_MEMORY_CLOCK_KHZ": "CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE",
    "DEVICE_MEMORY_BUS_BITS": "CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH",
    "DEVICE_L2_BYTES": "CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE",
    "DEVICE_MAJOR": "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR",
    "DEVICE_MINOR": "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR",
    "DEVICE_SHARED_BYTES": "CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN",
    "FUNCTION_DYNAMIC_SHARED_BYTES": "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES",
    "FUNCTION_LARGE_CLUSTERS": "CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED",
    "LAUNCH_CLUSTER": "CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION",
    "LAUNCH_DEPENDENT": "CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION",
    "TMA_U8": "CU_TENSOR_MAP_DATA_TYPE_UINT8",
    "TMA_I32": "CU_TENSOR_MAP_DATA_TYPE_INT32",
    "TMA_I64": "CU_TENSOR_MAP_DATA_TYPE_INT64",
    "TMA_F16": "CU_TENSOR_MAP_DATA_TYPE_FLOAT16",
    "TMA_F32": "CU_TENSOR_MAP_DATA_TYPE_FLOAT32",
    "TMA_F64": "CU_TENSOR_MAP_DATA_TYPE_FLOAT64",
    "TMA_BF16": "CU_TENSOR_MAP_DATA_TYPE_BFLOAT16",
    "TMA_TF32": "CU_TENSOR_MAP_DATA_TYPE_TFLOAT32",
    "TMA_SWIZZLE_NONE": "CU_TENSOR_MAP_SWIZZLE_NONE",
    "TMA_SWIZZLE_32": "CU_TENSOR_MAP_SWIZZLE_32B",
    "TMA_SWIZZLE_64": "CU_TENSOR_MAP_SWIZZLE_64B",
    "TMA_SWIZZLE_128": "CU_TENSOR_MAP_SWIZZLE_128B",
    "TMA_NO_INTERLEAVE": "CU_TENSOR_MAP_INTERLEAVE_NONE",
    "TMA_PROMOTE_128": "CU_TENSOR_MAP_L2_PROMOTION_L2_128B",
    "TMA_PROMOTE_256": "CU_TENSOR_MAP_L2_PROMOTION_L2_256B",
    "TMA_FILL_ZERO": "CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE",
    "STREAM_NON_BLOCKING": "CU_STREAM_NON_BLOCKING",
    "CAPTURE_GLOBAL": "CU_STREAM_CAPTURE_MODE_GLOBAL",
    "CAPTURE_THREAD_LOCAL": "CU_STREAM_CAPTURE_MODE_THREAD_LOCAL",
    "CAPTURE_RELAXED": "CU_STREAM_CAPTURE_MODE_RELAXED",
    "POOL_PINNED": "CU_MEM_ALLOCATION_TYPE_PINNED",
    "POOL_ON_DEVICE": "CU_MEM_LOCATION_TYPE_DEVICE",
    "POOL_RELEASE_THRESHOLD": "CU_MEMPOOL_ATTR_RELEASE_THRESHOLD",
    "NVRTC_OK": "NVRTC_SUCCESS",
    "NVRTC_NO_MEMORY": "NVRTC_ERROR_OUT_OF_MEMORY",
    "NVRTC_BAD_OPTION": "NVRTC_ERROR_INVALID_OPTION",
    "NVRTC_NO_BUILTINS": "NVRTC_ERROR_BUILTIN_OPERATION_FAILURE",
}

STRUCTS = {
    ("TensorMap", "CUtensorMap"): {},
    ("LaunchAttribute", "CUlaunchAttribute"): {
        "id": "id",
        "value.cluster": "value.clusterDim.x",
        "value.enabled": "value.programmaticStreamSerializationAllowed",
    },
    ("LaunchConfig", "CUlaunchConfig"): {
        "grid": "gridDimX",
        "block": "blockDimX",
        "shared_bytes": "sharedMemBytes",
        "stream": "hStream",
        "attributes": "attrs",
        "attribute_count": "numAttrs",
    },
    ("PoolProperties", "CUmemPoolProps"): {
        "allocation_type": "allocType",
        "handle_types": "handleTypes",
        "location_type": "location.type",
        "device": "location.id",
    },
}


def compile_c(source, *options):
    command = [*COMPILER, "-D_GNU_SOURCE", f"-I{ROOT}", f"-I{ROOT}/src", f"-I{TOOLKIT}", *options, "-xc", "-"]
    return subprocess.run(
        command, input=INCLUDES + source, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def same_parameters(name, ours, theirs):
    """Parameters agree in number, kind and size, and so does whatever they point to."""
    ours, theirs = ours.split(","), theirs.split(",")
    assert len(ours) == len(theirs), f"{name} takes ({theirs})"
    for our, declaration in zip(ours, theirs, strict=True):
        their = re.sub(r"\w+\s*$", "", declaration)
        while True:
            yield f"sizeof({our}) == sizeof({their})", name
            if "void" not in (our.replace("const", "").strip(), their.replace("const", "").strip()):
                yield f"__builtin_classify_type(*({our} *)0) == __builtin_classify_type(*({their} *)0)", name
            if "*" not in our or "*" not in their:
                break
            our, their = our.rpartition("*")[0], their.rpartition("*")[0]


def conditions():
    text = compile_c(
        "#define X(field, name, version, parameters) @ PFN_##name##_v##version parameters\n"
        "DRIVER_LAUNCH_FUNCTIONS(X) DRIVER_GPU_FUNCTIONS(X)\n"
        "#undef X\n"
        "#define X(field, name, parameters) @ name parameters\n"
        "NVRTC_FUNCTIONS(X)\n",
        "-E",
        "-P",
    )
    headers, *functions = text.split("@")
    assert len(functions) > 50
    for function in functions:
        name, ours = re.match(r"\s*(\w+)\s*\((.*)\)", function, re.DOTALL).groups()
        theirs = re.search(rf"\b{name}\)?\s*\(([^)]*)\)", headers)
        assert theirs, f"the headers have no {name}"
        yield from same_parameters(name, ours, theirs[1])
    for ours in re.findall(r"(\w+) = \d", (ROOT / "runtime/driver.h").read_text()):
        assert ours in CONSTANTS, f"{ours} is not held against cuda.h"
    for ours, theirs in CONSTANTS.items():
        yield f"(int){ours} == (int){theirs}", ours
    for (ours, theirs), fields in STRUCTS.items():
        yield f"sizeof({ours}) == sizeof({theirs}) && _Alignof({ours}) >= _Alignof({theirs})", ours
        for our, their in fields.items():
            yield f"offsetof({ours}, {our}) == offsetof({theirs}, {their})", our


if not (TOOLKIT / "cudaTypedefs.h").exists():
    print(f"skipped: no CUDA headers in {TOOLKIT}")
    sys.exit(77)
compile_c("".join(f'_Static_assert({test}, "{name}");\n' for test, name in conditions()), "-fsyntax-only")
