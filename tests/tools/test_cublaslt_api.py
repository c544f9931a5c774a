"""Holds our declarations of cuBLASLt against its header.

Usage: test_cublaslt_api.py SOURCE_ROOT COMPILER...
"""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT, COMPILER = Path(sys.argv[1]), sys.argv[2:]
TOOLKIT = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "include"

CONSTANTS = {
    "LT_OK": "CUBLAS_STATUS_SUCCESS",
    "LT_INVALID_VALUE": "CUBLAS_STATUS_INVALID_VALUE",
    "LT_NOT_SUPPORTED": "CUBLAS_STATUS_NOT_SUPPORTED",
    "LT_F16": "CUDA_R_16F",
    "LT_BF16": "CUDA_R_16BF",
    "LT_F32": "CUDA_R_32F",
    "LT_F64": "CUDA_R_64F",
    "LT_E4M3": "CUDA_R_8F_E4M3",
    "LT_E5M2": "CUDA_R_8F_E5M2",
    "LT_I8": "CUDA_R_8I",
    "LT_I32": "CUDA_R_32I",
    "LT_COMPUTE_F32": "CUBLAS_COMPUTE_32F",
    "LT_COMPUTE_F64": "CUBLAS_COMPUTE_64F",
    "LT_COMPUTE_I32": "CUBLAS_COMPUTE_32I",
    "LT_COMPUTE_ROUNDED_F16": "CUBLAS_COMPUTE_32F_FAST_16F",
    "LT_COMPUTE_ROUNDED_BF16": "CUBLAS_COMPUTE_32F_FAST_16BF",
    "LT_COMPUTE_ROUNDED_TF32": "CUBLAS_COMPUTE_32F_FAST_TF32",
    "LT_OPERATION_TRANS_A": "CUBLASLT_MATMUL_DESC_TRANSA",
    "LT_OPERATION_TRANS_B": "CUBLASLT_MATMUL_DESC_TRANSB",
    "LT_OPERATION_FAST_ACCUM": "CUBLASLT_MATMUL_DESC_FAST_ACCUM",
    "LT_LAYOUT_BATCH": "CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT",
    "LT_LAYOUT_STRIDE": "CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET",
    "LT_PREFERENCE_WORKSPACE": "CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES",
    "LT_PREFERENCE_REDUCTIONS": "CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK",
    "LT_REDUCE_IN_PLACE": "CUBLASLT_REDUCTION_SCHEME_INPLACE",
    "LT_REDUCE_IN_COMPUTE_TYPE": "CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE",
    "LT_REDUCE_IN_OUTPUT_TYPE": "CUBLASLT_REDUCTION_SCHEME_OUTPUT_TYPE",
}

# Their names for our handles and structs. With these, and their enums as int, prototypes must be identical.
TYPES = {
    "cublasLtHandle_t": "LtHandle",
    "cublasLtMatmulDesc_t": "LtOperation",
    "cublasLtMatrixLayout_t": "LtLayout",
    "cublasLtMatmulPreference_t": "LtPreference",
    "cublasLtMatmulAlgo_t": "LtAlgorithm",
    "cublasLtMatmulHeuristicResult_t": "LtHeuristic",
    "cudaStream_t": "tg_stream",
}
ENUMS = r"cublasStatus_t|cublasComputeType_t|cudaDataType(_t)?|cublasLt\w+Attributes?_t"
FIELDS = {"algorithm": "algo", "workspace_bytes": "workspaceSize", "status": "state", "waves": "wavesCount"}


def compile_c(source, *options):
    command = [*COMPILER, f"-I{ROOT}", f"-I{ROOT}/src", "-isystem", TOOLKIT, *options, "-xc", "-"]
    source = f'#include <cublasLt.h>\n#include "tools/cublaslt_api.h"\n{source}'
    return subprocess.run(command, input=source, stdout=subprocess.PIPE, text=True, check=True).stdout


def conditions():
    listing = (
        "#define X(field, name, result, parameters) @ name @ result(*) parameters\nCUBLASLT_FUNCTIONS(X)"
    )
    header, *functions = compile_c(listing, "-E", "-P").split("@")
    assert functions
    for name, ours in zip(functions[::2], functions[1::2], strict=True):
        result, parameters = re.search(
            rf"[;{{}}]\s*([\w\s*]+?)\b{name.strip()}\s*(\([^)]*\));", header
        ).groups()
        theirs = re.sub(r"\w+", lambda word: TYPES.get(word[0], word[0]), f"{result}(*){parameters}")
        yield f"__builtin_types_compatible_p({ours}, {re.sub(ENUMS, 'int', theirs)})"
    for ours in re.findall(r"(LT_\w+) = ", header.rpartition("} LtHeuristic;")[2]):
        yield f"(int){ours} == (int){CONSTANTS[ours]}"
    yield "CUBLAS_OP_N == 0 && CUBLAS_OP_T == 1"
    for theirs, ours in TYPES.items():
        yield f"sizeof({ours}) == sizeof({theirs})"
    for ours, theirs in FIELDS.items():
        yield f"offsetof(LtHeuristic, {ours}) == offsetof(cublasLtMatmulHeuristicResult_t, {theirs})"


if not (TOOLKIT / "cublasLt.h").exists():
    print(f"skipped: no cublasLt.h in {TOOLKIT}")
    sys.exit(77)
compile_c("".join(f'_Static_assert({test}, "");\n' for test in conditions()), "-fsyntax-only")
