/* Enough of cuBLASLt to test `bench` with no GPU, written from its header. It multiplies on the host into the
 * workspace at once, even inside a graph capture, and launches empty kernels to move the stand-in driver's
 * clock. STANDIN_CUBLASLT_WRONG spoils its results. STANDIN_CUBLASLT_SLOW names an algorithm that takes twice
 * as long. */
#include <cublasLt.h>
#include <stdlib.h>

#include "base/element.h"
#include "runtime/driver.h"

typedef struct Layout {
    tg_type type;
    int64_t rows, columns, pitch, stride;
    int32_t batch;
} Layout;

typedef struct Operation {
    tg_type scale_type;
    int32_t transposed[2];
} Operation;

static tg_type type_of(cudaDataType type)
{
    static const tg_type types[] = {
        [CUDA_R_16F] = TG_F16,      [CUDA_R_16BF] = TG_BF16,   [CUDA_R_32F] = TG_F32,
        [CUDA_R_64F] = TG_F64,      [CUDA_R_8I] = TG_I8,       [CUDA_R_32I] = TG_I32,
        [CUDA_R_8F_E4M3] = TG_E4M3, [CUDA_R_8F_E5M2] = TG_E5M2};
    return types[type];
}

static cublasStatus_t store(void *field, size_t field_size, const void *value, size_t size)
{
    if (size != field_size)
        abort();
    memcpy(field, value, size);
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t release(void *object)
{
    free(object);
    return CUBLAS_STATUS_SUCCESS;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the header is not ours
size_t cublasLtGetVersion(void)
{
    return 130102;
}

const char *cublasLtGetStatusString(cublasStatus_t status)
{
    return "the stand-in's error";
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle)
{
    *handle = malloc(1);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle)
{
    return release(handle);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *created, cublasComputeType_t compute,
                                        cudaDataType_t scale)
{
    Operation *operation = calloc(1, sizeof(**created));
    operation->scale_type = type_of(scale);
    *created = (cublasLtMatmulDesc_t)operation;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle,
                                              cublasLtMatmulDescAttributes_t attribute, const void *value,
                                              size_t size)
{
    if (attribute == CUBLASLT_MATMUL_DESC_FAST_ACCUM)
        return store(&(int8_t){0}, sizeof(int8_t), value, size);
    return store(&((Operation *)handle)->transposed[attribute == CUBLASLT_MATMUL_DESC_TRANSB],
                 sizeof(int32_t), value, size);
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation)
{
    return release(operation);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *created, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t pitch)
{
    Layout *layout = malloc(sizeof(**created));
    *layout = (Layout){type_of(type), (int64_t)rows, (int64_t)columns, pitch, .batch = 1};
    *created = (cublasLtMatrixLayout_t)layout;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t handle,
                                                cublasLtMatrixLayoutAttribute_t attribute, const void *value,
                                                size_t size)
{
    Layout *layout = (Layout *)handle;
    return attribute == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT
               ? store(&layout->batch, sizeof(int32_t), value, size)
               : store(&layout->stride, sizeof(int64_t), value, size);
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout)
{
    return release(layout);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *created)
{
    *created = malloc(sizeof **created);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void *value, size_t size)
{
    return store(preference,
                 attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES ? sizeof(uint64_t) : sizeof(uint32_t),
                 value, size);
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference)
{
    return release(preference);
}

/* Like the real one, it has nothing for two e5m2 inputs. The first of its three answers is unusable. */
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t results[], int *count)
{
    if (((Layout *)a)->type == TG_E5M2)
        return CUBLAS_STATUS_NOT_SUPPORTED;
    for (*count = 0; *count < min_int(wanted, 3); ++*count)
        results[*count] = (cublasLtMatmulHeuristicResult_t){.algo.data = {(uint64_t)*count},
                                                            .state = *count ? CUBLAS_STATUS_SUCCESS
                                                                            : CUBLAS_STATUS_NOT_SUPPORTED};
    return CUBLAS_STATUS_SUCCESS;
}

static void pass_time(cudaStream_t stream)
{
    static const char ptx[] =
        ".version 7.0\n.target sm_80\n.address_size 64\n.visible .entry idle()\n{\nret;\n}\n";
    static DriverKernel kernel;
    const Driver *driver;
    DriverLibrary library;
    LaunchConfig config = {.grid = {1, 1, 1}, .block = {32, 1, 1}, .stream = stream};
    if (driver_open(&driver) ||
        (!kernel && (driver->library_load(&library, ptx, NULL, NULL, 0, NULL, NULL, 0) ||
                     driver->library_kernel(&kernel, library, "idle"))) ||
        driver->launch(&config, (DriverFunction)kernel, NULL, NULL))
        abort();
}

static int64_t index_of(const Layout *layout, bool transposed, int64_t batch, int64_t row, int64_t column)
{
    return batch * layout->stride +
           (transposed ? row * layout->pitch + column : column * layout->pitch + row);
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t description, const void *alpha,
                              const void *a, cublasLtMatrixLayout_t a_layout, const void *b,
                              cublasLtMatrixLayout_t b_layout, const void *beta, const void *c,
                              cublasLtMatrixLayout_t c_layout, void *d, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t *algorithm, void *workspace, size_t workspace_size,
                              cudaStream_t stream)
{
    const Operation *operation = (Operation *)description;
    const Layout *la = (Layout *)a_layout, *lb = (Layout *)b_layout, *lc = (Layout *)c_layout,
                 *ld = (Layout *)d_layout;
    bool ta = operation->transposed[0], tb = operation->transposed[1];
    int64_t m = ta ? la->columns : la->rows, k = ta ? la->rows : la->columns, n = tb ? lb->rows : lb->columns;
    if (algorithm->data[0] == 0 || m != ld->rows || n != ld->columns || k != (tb ? lb->columns : lb->rows))
        return CUBLAS_STATUS_INVALID_VALUE;
    double scale = element_load(operation->scale_type, alpha, 0),
           c_scale = element_load(operation->scale_type, beta, 0);
    const char *slow = getenv("STANDIN_CUBLASLT_SLOW");
    if (slow && strtoull(slow, NULL, 10) == algorithm->data[0])
        pass_time(stream);
    pass_time(stream);
    k -= getenv("STANDIN_CUBLASLT_WRONG") != NULL;
    for (int64_t at = 0; at < ld->batch * m * n; at++) {
        int64_t batch = at / (m * n), row = at % m, column = at / m % n;
        double sum = 0;
        for (int64_t i = 0; i < k; i++)
            sum += element_load(la->type, a, index_of(la, ta, batch, row, i)) *
                   element_load(lb->type, b, index_of(lb, tb, batch, i, column));
        double added =
            c_scale != 0 ? c_scale * element_load(lc->type, c, index_of(lc, false, batch, row, column)) : 0;
        element_store(ld->type, workspace, index_of(ld, false, batch, row, column), scale * sum + added);
    }
    /* Only this copy is in a graph, which is enough where all launches have equal inputs. */
    const Driver *driver;
    size_t bytes = (size_t)(ld->batch * m * n * type_bytes(ld->type));
    if (driver_open(&driver) || driver->copy((uintptr_t)d, (uintptr_t)workspace, bytes, stream))
        abort();
    return CUBLAS_STATUS_SUCCESS;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
