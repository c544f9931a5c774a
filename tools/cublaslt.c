/* cuBLASLt is column-major, and a row-major D is the column-major product of B and A, in that order. */
#include "tools/cublaslt.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "tools/cublaslt_api.h"
#include "tools/operands.h"

enum { MAX_ALGORITHMS = 16, WORKSPACE_BYTES = 64 << 20 };

struct Cublas {
#define X(field, name, result, parameters) result(*field) parameters;
    CUBLASLT_FUNCTIONS(X)
#undef X
    LtHandle handle;
    const Runner *gpu;
    void *workspace;
    const char *version_text;
};

typedef union Scale {
    float f32;
    double f64;
    int32_t i32;
} Scale;

struct CublasProduct {
    const Cublas *cublas;
    LtOperation operation;
    LtPreference preference;
    LtLayout layouts[OPERAND_COUNT];
    Scale alpha, beta;
    LtHeuristic heuristics[MAX_ALGORITHMS];
};

static const int data_types[] = {
    [TG_F16] = LT_F16,   [TG_BF16] = LT_BF16, [TG_TF32] = LT_F32, [TG_F32] = LT_F32, [TG_F64] = LT_F64,
    [TG_E4M3] = LT_E4M3, [TG_E5M2] = LT_E5M2, [TG_I8] = LT_I8,    [TG_I32] = LT_I32,
};

static tg_status lt_status(const Cublas *cublas, int status, const char *action)
{
    return status == LT_OK ? TG_OK
                           : error_set(TG_ERROR_DEVICE, "cuBLASLt could not %s: %s", action,
                                       cublas->status_string(status));
}

/* ---- The library ---- */

static void *open_library(Arena *arena)
{
    static const char *const names[] = {"libcublasLt.so.13", "libcublasLt.so.12"};
    const char *chosen = getenv("TILEGEN_CUBLASLT"), *toolkit = getenv("CUDA_HOME");
    void *library = chosen ? dlopen(chosen, RTLD_NOW) : NULL;
    for (int i = 0; i < COUNT_OF(names) && !chosen && !library; i++) {
        library = dlopen(names[i], RTLD_NOW);
        if (!library)
            library =
                dlopen(arena_format(arena, "%s/lib64/%s", toolkit ? toolkit : "/usr/local/cuda", names[i]),
                       RTLD_NOW);
    }
    if (!library)
        arena_fail(arena, TG_ERROR_UNAVAILABLE,
                   "cannot open cuBLASLt (%s): install the CUDA toolkit, set TILEGEN_CUBLASLT to the "
                   "library's path, "
                   "or leave out --vs",
                   dlerror());
    return library;
}

static void close_cublas(void *object)
{
    Cublas *cublas = object;
    cublas->destroy(cublas->handle);
}

Cublas *cublas_open(Cli *cli, const Runner *gpu)
{
    Cublas *cublas = ARENA_NEW(cli->arena, Cublas, 1);
    void *library = open_library(cli->arena);
#define X(field, name, result, parameters)                                                                   \
    if (!(*(void **)&cublas->field = dlsym(library, #name)))                                                 \
        arena_fail(cli->arena, TG_ERROR_UNAVAILABLE, "this cuBLASLt has no %s: use that of CUDA 12 or 13",   \
                   #name);
    CUBLASLT_FUNCTIONS(X)
#undef X
    arena_check(cli->arena, lt_status(cublas, cublas->create(&cublas->handle), "start"));
    cli_defer(cli, close_cublas, cublas);
    cublas->gpu = gpu;
    cublas->workspace = runner_allocate(cli, gpu, WORKSPACE_BYTES);
    size_t version = cublas->version();
    cublas->version_text =
        arena_format(cli->arena, "%zu.%zu.%zu", version / 10000, version / 100 % 100, version % 100);
    return cublas;
}

const char *cublas_version(const Cublas *cublas)
{
    return cublas->version_text;
}

/* ---- Products ---- */

/* -1 if it has no such arithmetic. */
static int compute_type(const tg_problem *problem)
{
    tg_type dtype = problem->dtype;
    if (dtype == TG_TF32)
        return LT_COMPUTE_ROUNDED_TF32;
    if (dtype != problem->stored_dtype)
        return dtype == TG_F16 ? LT_COMPUTE_ROUNDED_F16 : dtype == TG_BF16 ? LT_COMPUTE_ROUNDED_BF16 : -1;
    return dtype == TG_F64 ? LT_COMPUTE_F64 : dtype == TG_I8 ? LT_COMPUTE_I32 : LT_COMPUTE_F32;
}

static Scale scale_of(tg_type type, double value)
{
    Scale scale;
    element_store(type, &scale, 0, value);
    return scale;
}

static void destroy_product(void *object)
{
    CublasProduct *product = object;
    const Cublas *cublas = product->cublas;
    for (int i = 0; i < OPERAND_COUNT; i++)
        if (product->layouts[i])
            cublas->layout_destroy(product->layouts[i]);
    if (product->preference)
        cublas->preference_destroy(product->preference);
    if (product->operation)
        cublas->operation_destroy(product->operation);
}

static int describe_operation(CublasProduct *product, const tg_problem *problem)
{
    const Cublas *cublas = product->cublas;
    tg_type scale_type =
        problem->dtype == TG_I8 && problem->out_dtype != TG_I32 ? TG_F32 : type_accumulator(problem->dtype);
    product->alpha = scale_of(scale_type, problem->alpha);
    product->beta = scale_of(scale_type, problem->beta);
    int32_t first = problem->trans_b != 0, second = problem->trans_a != 0;
    int status = cublas->operation_create(&product->operation, compute_type(problem), data_types[scale_type]);
    if (!status)
        status = cublas->operation_set(product->operation, LT_OPERATION_TRANS_A, &first, sizeof first);
    if (!status)
        status = cublas->operation_set(product->operation, LT_OPERATION_TRANS_B, &second, sizeof second);
    if (!status && problem->fast_accum)
        status =
            cublas->operation_set(product->operation, LT_OPERATION_FAST_ACCUM, &(int8_t){1}, sizeof(int8_t));
    return status;
}

static int describe_matrix(const Cublas *cublas, LtLayout *layout, Tensor tensor)
{
    int32_t batch = (int32_t)tensor.shape[0];
    int64_t rows = tensor.shape[1], columns = tensor.shape[2], stride = rows * columns;
    int status =
        cublas->layout_create(layout, data_types[tensor.type], (uint64_t)columns, (uint64_t)rows, columns);
    if (!status && batch > 1)
        status = cublas->layout_set(*layout, LT_LAYOUT_BATCH, &batch, sizeof batch);
    if (!status && batch > 1)
        status = cublas->layout_set(*layout, LT_LAYOUT_STRIDE, &stride, sizeof stride);
    return status;
}

/* Like ours, its partial sums have to stay in the accumulator's type. */
static int describe_preference(CublasProduct *product, const tg_problem *problem)
{
    const Cublas *cublas = product->cublas;
    uint64_t workspace = WORKSPACE_BYTES;
    uint32_t reductions = LT_REDUCE_IN_COMPUTE_TYPE;
    if (problem->out_dtype == type_accumulator(problem->dtype))
        reductions |= LT_REDUCE_IN_PLACE | LT_REDUCE_IN_OUTPUT_TYPE;
    int status = cublas->preference_create(&product->preference);
    if (!status)
        status = cublas->preference_set(product->preference, LT_PREFERENCE_WORKSPACE, &workspace,
                                        sizeof workspace);
    if (!status)
        status = cublas->preference_set(product->preference, LT_PREFERENCE_REDUCTIONS, &reductions,
                                        sizeof reductions);
    return status;
}

CublasProduct *cublas_prepare(Cli *cli, const Cublas *cublas, const tg_problem *problem, int *count)
{
    *count = 0;
    if (problem->trans_c || problem->trans_d || problem->batch > INT32_MAX || compute_type(problem) < 0) {
        error_set(TG_ERROR_INPUT, "bench cannot put this layout, batch or rounding to cuBLASLt");
        return NULL;
    }
    CublasProduct *product = ARENA_NEW(cli->arena, CublasProduct, 1);
    product->cublas = cublas;
    cli_defer(cli, destroy_product, product);
    LtLayout *layouts = product->layouts;
    int status = describe_operation(product, problem), found = 0;
    for (Operand which = 0; which < OPERAND_COUNT && !status; which++)
        status = describe_matrix(cublas, &layouts[which], operand_tensor(problem, which));
    if (!status)
        status = describe_preference(product, problem);
    arena_check(cli->arena, lt_status(cublas, status, "describe the product"));
    status = cublas->heuristics(cublas->handle, product->operation, layouts[OPERAND_B], layouts[OPERAND_A],
                                layouts[OPERAND_C], layouts[OPERAND_D], product->preference, MAX_ALGORITHMS,
                                product->heuristics, &found);
    tg_status planned = lt_status(cublas, status, "plan the product");
    if (status == LT_NOT_SUPPORTED || status == LT_INVALID_VALUE)
        return NULL;
    arena_check(cli->arena, planned);
    for (int i = 0; i < found; i++)
        if (product->heuristics[i].status == LT_OK)
            product->heuristics[(*count)++] = product->heuristics[i];
    if (*count == 0)
        error_set(TG_ERROR_INPUT, "cuBLASLt suggests no algorithm");
    return product;
}

tg_status cublas_launch(const CublasProduct *product, int algorithm, const tg_problem *problem)
{
    const Cublas *cublas = product->cublas;
    const LtLayout *layouts = product->layouts;
    int status = cublas->multiply(cublas->handle, product->operation, &product->alpha, problem->b,
                                  layouts[OPERAND_B], problem->a, layouts[OPERAND_A], &product->beta,
                                  problem->c ? problem->c : problem->d, layouts[OPERAND_C], problem->d,
                                  layouts[OPERAND_D], &product->heuristics[algorithm].algorithm,
                                  cublas->workspace, WORKSPACE_BYTES, cublas->gpu->stream);
    return lt_status(cublas, status, "multiply");
}
