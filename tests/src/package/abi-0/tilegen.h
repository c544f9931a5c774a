/* The first release's header, without its comments. Do not edit: test_library.py holds today's against it. */
#ifndef TILEGEN_H
#define TILEGEN_H
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#ifdef __cplusplus
extern "C" {
#endif
#define TG_API __attribute__((visibility("default")))
typedef enum tg_status {
    TG_OK = 0,
    TG_ERROR_INPUT = 1,
    TG_ERROR_UNAVAILABLE = 2,
    TG_ERROR_COMPILE = 3,
    TG_ERROR_DEVICE = 4,
    TG_ERROR_MEMORY = 5,
    TG_ERROR_IO = 6
} tg_status;
TG_API const char *tg_last_error(void);
TG_API const char *tg_version(void);
typedef enum tg_type {
    TG_TYPE_DEFAULT = 0,
    TG_F16 = 1,
    TG_BF16 = 2,
    TG_TF32 = 3,
    TG_F32 = 4,
    TG_F64 = 5,
    TG_E4M3 = 6,
    TG_E5M2 = 7,
    TG_I8 = 8,
    TG_I32 = 9,
    TG_I64 = 10,
    TG_BOOL = 11
} tg_type;
#define TG_DENSE (-1)
#define TG_MAX_RANK 4
typedef struct tg_arg {
    size_t size;
    const char *name;
    double value;
    void *data;
    tg_type type;
    int rank;
    int64_t shape[TG_MAX_RANK];
    int64_t strides[TG_MAX_RANK];
} tg_arg;
typedef enum tg_narrowing {
    TG_NARROW_OFF = 0,
    TG_TRUNCATE_THEN_ACCUMULATE = 1,
    TG_ACCUMULATE_THEN_TRUNCATE = 2
} tg_narrowing;
typedef struct tg_problem {
    size_t size;
    int64_t m, n, k, batch;
    const void *a, *b, *c;
    void *d;
    int64_t pitch_a, pitch_b, pitch_c, pitch_d;
    int64_t stride_a, stride_b, stride_c, stride_d;
    double alpha, beta;
    int trans_a, trans_b, trans_c, trans_d;
    tg_type dtype;
    tg_type stored_dtype;
    tg_type out_dtype;
    tg_type c_dtype;
    const char *epilogue;
    const tg_arg *args;
    int arg_count;
    int gated;
    int fast_accum;
    int batch_invariant;
    tg_narrowing narrowing;
    int chunk;
    int trunc_bits;
    int acc_bits;
    int dl16;
    int reserved;
} tg_problem;
TG_API tg_status tg_epilogue_evaluate(const char *epilogue, const char *const *names, int name_count,
                                      const double *values, int64_t count, double *results);
typedef enum tg_backend { TG_BACKEND_PTX = 0, TG_BACKEND_CUDA = 1, TG_BACKEND_LLVM = 2 } tg_backend;
typedef enum tg_recipe {
    TG_RECIPE_AUTO = 0,
    TG_RECIPE_SIMT = 1,
    TG_RECIPE_WMMA = 2,
    TG_RECIPE_MMA = 3,
    TG_RECIPE_WGMMA = 4
} tg_recipe;
typedef enum tg_toggle { TG_AUTO = 0, TG_ON = 1, TG_OFF = 2 } tg_toggle;
typedef struct tg_sim tg_sim;
typedef struct tg_config {
    size_t size;
    const char *arch;
    tg_sim *sim;
    const char *tuning;
    tg_backend backend;
    tg_recipe recipe;
    int tile_m, tile_n, tile_k;
    int warps_m, warps_n;
    int frag_depth;
    int stages;
    int cluster_m, cluster_n;
    int split_k;
    int tile_group;
    tg_toggle swap;
    tg_toggle ping_pong;
    tg_toggle dependent_launch;
    int line_info;
    tg_toggle stream_k;
} tg_config;
typedef void *tg_stream;
TG_API tg_status tg_matmul(const tg_problem *problem, const tg_config *config, tg_stream stream);
TG_API tg_status tg_matmul_prepare(const tg_problem *problem, int64_t min_m, int64_t max_m,
                                   const tg_config *config);
TG_API void tg_matmul_forget(void);
typedef enum tg_operation { TG_OP_N = 0, TG_OP_T = 1, TG_OP_C = 2 } tg_operation;
TG_API tg_status tg_gemm_ex(tg_stream stream, tg_operation trans_a, tg_operation trans_b, int64_t m,
                            int64_t n, int64_t k, const void *alpha, const void *a, tg_type a_type,
                            int64_t lda, int64_t stride_a, const void *b, tg_type b_type, int64_t ldb,
                            int64_t stride_b, const void *beta, void *c, tg_type c_type, int64_t ldc,
                            int64_t stride_c, int64_t batch, tg_type compute, const tg_config *config);
typedef struct tg_plan tg_plan;
TG_API tg_status tg_plan_create(tg_plan **plan, const tg_problem *problem, const tg_config *config);
TG_API tg_status tg_plan_create_range(tg_plan **plan, const tg_problem *problem, int64_t min_m, int64_t max_m,
                                      const tg_config *config);
TG_API size_t tg_plan_workspace_size(const tg_plan *plan);
TG_API tg_status tg_plan_launch(const tg_plan *plan, const tg_problem *problem, void *workspace,
                                size_t workspace_size, tg_stream stream);
TG_API void tg_plan_destroy(tg_plan *plan);
typedef struct tg_kernel tg_kernel;
typedef enum tg_format {
    TG_EMIT_IR = 0,
    TG_EMIT_PTX = 1,
    TG_EMIT_CUDA = 2,
    TG_EMIT_LLVM = 3,
    TG_EMIT_CUBIN = 4
} tg_format;
typedef struct tg_define {
    const char *name, *value;
} tg_define;
typedef enum tg_origin {
    TG_NOT_COMPILED = 0,
    TG_COMPILED = 1,
    TG_FROM_DISK = 2,
    TG_FROM_MEMORY = 3
} tg_origin;
typedef struct tg_kernel_info {
    size_t size;
    const char *name;
    const char *arch;
    const char *summary;
    const char *compiler_log;
    int registers, spill_bytes;
    tg_origin origin;
    int threads, shared_bytes, cluster_size;
    double build_ms, compile_ms, load_ms;
    int parameter_count;
    int reserved;
} tg_kernel_info;
typedef struct tg_parameter {
    size_t size;
    const char *name;
    tg_type type;
    int rank;
    int read, written;
    const char *extent_names[TG_MAX_RANK];
    int64_t extents[TG_MAX_RANK];
} tg_parameter;
TG_API tg_status tg_kernel_from_problem(tg_kernel **kernel, const tg_problem *problem,
                                        const tg_config *config);
TG_API tg_status tg_kernel_from_tile(tg_kernel **kernel, const char *text, const char *file_name,
                                     const tg_define *defines, int define_count, const tg_config *config);
TG_API tg_status tg_kernel_emit(tg_kernel *kernel, tg_format format, const char **data, size_t *size);
TG_API tg_status tg_kernel_get_info(const tg_kernel *kernel, tg_kernel_info *info);
TG_API tg_status tg_kernel_get_parameter(const tg_kernel *kernel, int index, tg_parameter *parameter);
TG_API tg_status tg_kernel_launch(tg_kernel *kernel, const tg_arg *args, int arg_count, tg_stream stream);
TG_API void tg_kernel_destroy(tg_kernel *kernel);
TG_API tg_kernel *tg_plan_kernel(const tg_plan *plan, int64_t m);
TG_API const char *tg_kernel_reasons(const tg_kernel *kernel);
TG_API const char *tg_kernel_source(const tg_kernel *kernel);
TG_API tg_status tg_kernel_get_config(const tg_kernel *kernel, tg_config *config);
typedef struct tg_region {
    size_t size;
    const char *name;
    int offset, bytes;
    int copies, copy_stride;
    tg_type type;
    int rows, columns;
    int swizzle_bytes;
    int pitch_bytes;
    int reserved;
} tg_region;
typedef struct tg_digit {
    int extent, axis, stride;
} tg_digit;
typedef struct tg_layout {
    size_t size;
    const char *name;
    int line;
    tg_type type;
    int rows, columns;
    int opaque;
    tg_digit threads[4], registers[4];
    int reserved;
} tg_layout;
TG_API tg_status tg_kernel_list_regions(const tg_kernel *kernel,
                                        void (*visit)(void *user, const tg_region *region), void *user);
TG_API tg_status tg_kernel_list_layouts(const tg_kernel *kernel,
                                        void (*visit)(void *user, const tg_layout *layout), void *user);
typedef struct tg_occupancy {
    size_t size;
    int blocks;
    int by_threads, by_registers, by_shared_memory, by_block_slots;
    int max_warps;
    int max_shared_bytes;
    int reserved;
} tg_occupancy;
TG_API tg_status tg_estimate_occupancy(const char *arch, int threads, int registers, int shared_bytes,
                                       tg_occupancy *occupancy);
TG_API tg_status tg_assemble(const char *ptx, const char *arch, int line_info,
                             void (*take)(void *user, const char *cubin, size_t size, const char *log),
                             void *user);
typedef struct tg_tune_settings {
    size_t size;
    double max_seconds;
    void (*progress)(void *user, int done, int total, const char *best_summary, double best_us);
    void *user;
} tg_tune_settings;
typedef struct tg_tune_result {
    size_t size;
    double default_us, best_us;
    int timed, rejected;
    char summary[256];
} tg_tune_result;
TG_API tg_status tg_tune(const tg_problem *problem, const tg_config *config, const tg_tune_settings *settings,
                         tg_tune_result *result);
typedef struct tg_export_item {
    size_t size;
    const char *name;
    const tg_problem *problem;
    int64_t min_m;
    const char *tile, *file_name;
    const tg_define *defines;
    int define_count;
    int reserved;
} tg_export_item;
typedef struct tg_export_settings {
    size_t size;
    const char *prefix;
    void (*save)(void *user, const char *file_name, const char *text);
    void (*progress)(void *user, int done, int total);
    void *user;
} tg_export_settings;
TG_API tg_status tg_export(const tg_export_item *items, int item_count, const tg_config *config,
                           const tg_export_settings *settings);
typedef enum tg_component { TG_DRIVER = 0, TG_NVRTC = 1, TG_LLVM = 2, TG_CACHE = 3 } tg_component;
TG_API tg_status tg_probe(tg_component component, char *description, size_t size);
typedef struct tg_cache_entry {
    size_t size;
    const char *file;
    const char *name, *arch;
    const char *damage;
    uint64_t bytes;
    int64_t last_used;
} tg_cache_entry;
TG_API tg_status tg_cache_path(char *path, size_t size);
TG_API tg_status tg_cache_list(void (*visit)(void *user, const tg_cache_entry *entry), void *user);
TG_API tg_status tg_cache_prune(int64_t max_bytes, int64_t *removed_files, int64_t *removed_bytes);
typedef struct tg_sim_settings {
    size_t size;
    const char *card;
    uint64_t seed;
    uint64_t max_steps;
    void (*progress)(void *user, double fraction, double seconds_left);
    void (*conflicts)(void *user, const char *kernel, int ptx_line, int tile_line, uint64_t count);
    void *user;
    int sm_count;
    int reserved;
} tg_sim_settings;
typedef struct tg_sim_stats {
    size_t size;
    uint64_t launches, instructions;
    uint64_t global_read_bytes, global_written_bytes;
    uint64_t shared_accesses, bank_conflicts;
} tg_sim_stats;
TG_API tg_status tg_sim_create(tg_sim **sim, const tg_sim_settings *settings);
TG_API tg_status tg_sim_get_stats(const tg_sim *sim, tg_sim_stats *stats);
TG_API void tg_sim_destroy(tg_sim *sim);
static inline tg_problem tg_problem_init(tg_type dtype, int64_t m, int64_t n, int64_t k)
{
    tg_problem problem;
    memset(&problem, 0, sizeof problem);
    problem.size = sizeof problem;
    problem.dtype = dtype;
    problem.m = m;
    problem.n = n;
    problem.k = k;
    problem.batch = 1;
    problem.alpha = 1;
    problem.pitch_a = problem.pitch_b = problem.pitch_c = problem.pitch_d = TG_DENSE;
    problem.stride_a = problem.stride_b = problem.stride_c = problem.stride_d = TG_DENSE;
    return problem;
}
static inline tg_config tg_config_init(void)
{
    tg_config config;
    memset(&config, 0, sizeof config);
    config.size = sizeof config;
    return config;
}
static inline tg_arg tg_arg_scalar(const char *name, double value)
{
    tg_arg arg;
    memset(&arg, 0, sizeof arg);
    arg.size = sizeof arg;
    arg.name = name;
    arg.value = value;
    return arg;
}
static inline tg_arg tg_arg_tensor(const char *name, const void *data, tg_type type, int rank,
                                   const int64_t *shape)
{
    tg_arg arg = tg_arg_scalar(name, 0);
    arg.data = (void *)data;
    arg.type = type;
    arg.rank = rank;
    for (int axis = 0; axis < rank && axis < TG_MAX_RANK; axis++) {
        arg.shape[axis] = shape[axis];
        arg.strides[axis] = TG_DENSE;
    }
    return arg;
}
#ifdef __cplusplus
}
#endif
#endif
