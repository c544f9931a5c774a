/* The part of cuBLASLt that `bench` calls. A test holds these declarations against cublasLt.h. */
#ifndef TOOLS_CUBLASLT_API_H
#define TOOLS_CUBLASLT_API_H

#include "tilegen.h"

typedef struct LtHandle *LtHandle;
typedef struct LtOperation *LtOperation;
typedef struct LtLayout *LtLayout;
typedef struct LtPreference *LtPreference;

typedef struct LtAlgorithm {
    uint64_t opaque[8];
} LtAlgorithm;

typedef struct LtHeuristic {
    LtAlgorithm algorithm;
    size_t workspace_bytes;
    int status;
    float waves;
    int reserved[4];
} LtHeuristic;

enum { LT_OK = 0, LT_INVALID_VALUE = 7, LT_NOT_SUPPORTED = 15 };
enum { LT_F32 = 0, LT_F64 = 1, LT_F16 = 2, LT_I8 = 3, LT_I32 = 10, LT_BF16 = 14, LT_E4M3 = 28, LT_E5M2 = 29 };
enum {
    LT_COMPUTE_F32 = 68,
    LT_COMPUTE_F64 = 70,
    LT_COMPUTE_I32 = 72,
    LT_COMPUTE_ROUNDED_F16 = 74,
    LT_COMPUTE_ROUNDED_BF16 = 75,
    LT_COMPUTE_ROUNDED_TF32 = 77,
};
enum { LT_OPERATION_TRANS_A = 3, LT_OPERATION_TRANS_B = 4, LT_OPERATION_FAST_ACCUM = 25 };
enum { LT_LAYOUT_BATCH = 5, LT_LAYOUT_STRIDE = 6 };
enum { LT_PREFERENCE_WORKSPACE = 1, LT_PREFERENCE_REDUCTIONS = 3 };
enum { LT_REDUCE_IN_PLACE = 1, LT_REDUCE_IN_COMPUTE_TYPE = 2, LT_REDUCE_IN_OUTPUT_TYPE = 4 };

/* X(field, cuBLASLt's name, result, parameters) */
#define CUBLASLT_FUNCTIONS(X)                                                                                \
    X(version, cublasLtGetVersion, size_t, (void))                                                           \
    X(status_string, cublasLtGetStatusString, const char *, (int))                                           \
    X(create, cublasLtCreate, int, (LtHandle *))                                                             \
    X(destroy, cublasLtDestroy, int, (LtHandle))                                                             \
    X(operation_create, cublasLtMatmulDescCreate, int, (LtOperation *, int, int))                            \
    X(operation_set, cublasLtMatmulDescSetAttribute, int, (LtOperation, int, const void *, size_t))          \
    X(operation_destroy, cublasLtMatmulDescDestroy, int, (LtOperation))                                      \
    X(layout_create, cublasLtMatrixLayoutCreate, int, (LtLayout *, int, uint64_t, uint64_t, int64_t))        \
    X(layout_set, cublasLtMatrixLayoutSetAttribute, int, (LtLayout, int, const void *, size_t))              \
    X(layout_destroy, cublasLtMatrixLayoutDestroy, int, (LtLayout))                                          \
    X(preference_create, cublasLtMatmulPreferenceCreate, int, (LtPreference *))                              \
    X(preference_set, cublasLtMatmulPreferenceSetAttribute, int, (LtPreference, int, const void *, size_t))  \
    X(preference_destroy, cublasLtMatmulPreferenceDestroy, int, (LtPreference))                              \
    X(heuristics, cublasLtMatmulAlgoGetHeuristic, int,                                                       \
      (LtHandle, LtOperation, LtLayout, LtLayout, LtLayout, LtLayout, LtPreference, int, LtHeuristic *,      \
       int *))                                                                                               \
    X(multiply, cublasLtMatmul, int,                                                                         \
      (LtHandle, LtOperation, const void *, const void *, LtLayout, const void *, LtLayout, const void *,    \
       const void *, LtLayout, void *, LtLayout, const LtAlgorithm *, void *, size_t, tg_stream))

#endif
