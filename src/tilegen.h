/* tilegen: tensor-core kernels, written and compiled at run time.
 *
 * There are three ways in. tg_matmul multiplies and compiles on first use. A tg_plan does the slow work
 * ahead, so that its launch only launches. A tg_kernel is the compiler alone, and needs no GPU.
 *
 * Every function may be called from any thread. Work goes to the caller's CUDA context; where none is
 * current, to the stream's, or to device 0's primary context.
 *
 * Structs start with their size so that they can grow. Make them with the functions at the end of this
 * header, or with {.size = sizeof x}. Fields called `reserved` must be zero. tg_define and tg_digit never
 * grow. */
#ifndef TILEGEN_H
#define TILEGEN_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TG_API __attribute__((visibility("default")))

/* ---- Errors ---- */

typedef enum tg_status {
    TG_OK = 0,
    TG_ERROR_INPUT = 1,       /* a bad argument, config or file; nothing was launched */
    TG_ERROR_UNAVAILABLE = 2, /* the driver, a GPU or a compiler is missing */
    TG_ERROR_COMPILE = 3,
    TG_ERROR_DEVICE = 4, /* the driver refused a call, or the simulator found a fault */
    TG_ERROR_MEMORY = 5,
    TG_ERROR_IO = 6
} tg_status;

/* The message of this thread's latest failure, to be read before its next call. */
TG_API const char *tg_last_error(void);
TG_API const char *tg_version(void);

/* ---- Describing a product ---- */

typedef enum tg_type {
    TG_TYPE_DEFAULT = 0,
    TG_F16 = 1,
    TG_BF16 = 2,
    TG_TF32 = 3, /* stored as f32, rounded on the way in */
    TG_F32 = 4,
    TG_F64 = 5,
    TG_E4M3 = 6,
    TG_E5M2 = 7,
    TG_I8 = 8,
    TG_I32 = 9,
    TG_I64 = 10, /* only in tile kernels */
    TG_BOOL = 11 /* only inside tile kernels */
} tg_type;

/* As a pitch or stride: no gap between rows or matrices. */
#define TG_DENSE (-1)
#define TG_MAX_RANK 4

/* A named argument of an epilogue or a tile kernel: a tensor, or with no type the scalar `value`. */
typedef struct tg_arg {
    size_t size;
    const char *name;
    double value;
    void *data;   /* written only by a tile kernel that stores to it */
    tg_type type; /* TG_TYPE_DEFAULT marks a scalar */
    int rank;
    int64_t shape[TG_MAX_RANK];
    int64_t strides[TG_MAX_RANK]; /* in elements, or TG_DENSE */
} tg_arg;

typedef enum tg_narrowing {
    TG_NARROW_OFF = 0,
    TG_TRUNCATE_THEN_ACCUMULATE = 1,
    TG_ACCUMULATE_THEN_TRUNCATE = 2
} tg_narrowing;

/* D = epilogue(alpha * op(A) * op(B) + beta * C), where op(A) is m x k and op(B) is k x n.
 * Matrices are row-major; a trans flag says that one is stored transposed. */
typedef struct tg_problem {
    size_t size;
    int64_t m, n, k, batch;
    const void *a, *b, *c; /* c is not read when beta is 0, nor a and b when alpha or k is 0 */
    void *d;               /* may be c */
    int64_t pitch_a, pitch_b, pitch_c, pitch_d;     /* elements between stored rows */
    int64_t stride_a, stride_b, stride_c, stride_d; /* elements between matrices; 0 repeats an input */
    double alpha, beta;
    int trans_a, trans_b, trans_c, trans_d;
    tg_type dtype;        /* of the multiplication */
    tg_type stored_dtype; /* of A and B in memory: dtype, or f32 to be rounded to it */
    tg_type out_dtype;    /* dtype; f32 for tf32, bf16 for fp8, i32 for i8 */
    tg_type c_dtype;      /* out_dtype */

    const char *epilogue; /* an expression of `acc` and the arguments, or NULL */
    const tg_arg *args;
    int arg_count;
    int gated; /* B holds two halves along n, seen as `acc0` and `acc1`; D and the arguments are n / 2 wide */

    int fast_accum;      /* leave fp8 sums in the tensor core's short accumulator */
    int batch_invariant; /* a row's bits depend neither on m nor on tuning */

    tg_narrowing narrowing; /* emulate an accumulator with fewer bits */
    int chunk;              /* k indices in a partial sum; 0 is 16, or 32 for 8-bit types */
    int trunc_bits;         /* low bits to remove */
    int acc_bits;           /* integers saturate to this width; 0 is 32 */
    int dl16;               /* narrow floats to DLFloat16 */
    int reserved;
} tg_problem;

/* Evaluates an epilogue on the host in f64, as a reference. `values` has a row for each of `count` points,
 * with a column for each name, `acc` included. A count of 0 only checks the expression. */
TG_API tg_status tg_epilogue_evaluate(const char *epilogue, const char *const *names, int name_count,
                                      const double *values, int64_t count, double *results);

/* ---- Choosing how it runs ---- */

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

/* Whatever is left zero is chosen. A NULL config leaves everything so. */
typedef struct tg_config {
    size_t size;
    const char *arch;   /* such as "sm_90a"; by default the device's, or sm_90a with none */
    tg_sim *sim;        /* run in this simulator, on host pointers, instead of on the GPU */
    const char *tuning; /* a file that tg_tune wrote; by default the one in the cache folder, if any */
    tg_backend backend;
    tg_recipe recipe;
    int tile_m, tile_n, tile_k;
    int warps_m, warps_n;
    int frag_depth;
    int stages;
    int cluster_m, cluster_n;
    int split_k;
    int tile_group;             /* tile rows that are walked together, for reuse in L2 */
    tg_toggle swap;             /* give B the tensor core's first operand, which suits a small m */
    tg_toggle ping_pong;        /* warpgroups take whole tiles in turn */
    tg_toggle dependent_launch; /* set up while the previous kernel finishes; auto: within one product */
    int line_info;              /* let profilers and sanitizers point at tile IR lines */
    tg_toggle stream_k;         /* share the last, partial wave of tiles along k */
} tg_config;

/* ---- The easy call ---- */

/* A CUstream or cudaStream_t. NULL is the legacy default stream. */
typedef void *tg_stream;

TG_API tg_status tg_matmul(const tg_problem *problem, const tg_config *config, tg_stream stream);

/* Compiles now, in parallel, all that tg_matmul needs for this problem with any m from min_m to max_m. */
TG_API tg_status tg_matmul_prepare(const tg_problem *problem, int64_t min_m, int64_t max_m,
                                   const tg_config *config);

/* Frees the plans that tg_matmul keeps, so that its next calls choose anew and read tuning files again. */
TG_API void tg_matmul_forget(void);

typedef enum tg_operation { TG_OP_N = 0, TG_OP_T = 1, TG_OP_C = 2 } tg_operation;

/* cublasGemmStridedBatchedEx, column-major, with the stream for the handle and a config for the algorithm.
 * `compute` is TG_F32, TG_F64 or TG_I32, which is also the type of *alpha and *beta in host memory; or, to
 * round f32 inputs, TG_TF32, TG_F16 or TG_BF16, with float scalars. */
TG_API tg_status tg_gemm_ex(tg_stream stream, tg_operation trans_a, tg_operation trans_b, int64_t m,
                            int64_t n, int64_t k, const void *alpha, const void *a, tg_type a_type,
                            int64_t lda, int64_t stride_a, const void *b, tg_type b_type, int64_t ldb,
                            int64_t stride_b, const void *beta, void *c, tg_type c_type, int64_t ldc,
                            int64_t stride_c, int64_t batch, tg_type compute, const tg_config *config);

/* ---- Plans ---- */

typedef struct tg_plan tg_plan;

/* Chooses, compiles and loads. The plan counts on the alignment of the problem's pointers and pitches;
 * a NULL pointer stands for one aligned to 16 bytes. */
TG_API tg_status tg_plan_create(tg_plan **plan, const tg_problem *problem, const tg_config *config);

/* The same for every m from min_m to max_m. */
TG_API tg_status tg_plan_create_range(tg_plan **plan, const tg_problem *problem, int64_t min_m, int64_t max_m,
                                      const tg_config *config);

/* Bytes of device memory that make the plan fastest. They must be aligned to 16; their contents do not
 * matter. */
TG_API size_t tg_plan_workspace_size(const tg_plan *plan);

/* Never compiles, allocates or synchronises, but for loading its kernels into a context that is new to it.
 * Refuses a problem that the plan was not made for. With too little workspace it runs a kernel that needs
 * none. */
TG_API tg_status tg_plan_launch(const tg_plan *plan, const tg_problem *problem, void *workspace,
                                size_t workspace_size, tg_stream stream);

/* Work that was launched or captured may still be pending. Every destroy function accepts NULL. */
TG_API void tg_plan_destroy(tg_plan *plan);

/* ---- The compiler alone ---- */

typedef struct tg_kernel tg_kernel;

typedef enum tg_format {
    TG_EMIT_IR = 0,
    TG_EMIT_PTX = 1,
    TG_EMIT_CUDA = 2,
    TG_EMIT_LLVM = 3,
    TG_EMIT_CUBIN = 4
} tg_format;

/* Sets a compile-time parameter of a tile kernel. */
typedef struct tg_define {
    const char *name, *value;
} tg_define;

typedef enum tg_origin {
    TG_NOT_COMPILED = 0,
    TG_COMPILED = 1,
    TG_FROM_DISK = 2,
    TG_FROM_MEMORY = 3
} tg_origin;

/* Its strings live as long as the kernel. */
typedef struct tg_kernel_info {
    size_t size;
    const char *name;
    const char *arch;
    const char *summary;      /* the config, in one line */
    const char *compiler_log; /* this and the next three are known once there is a cubin */
    int registers, spill_bytes;
    tg_origin origin;
    int threads, shared_bytes, cluster_size;
    double build_ms, compile_ms, load_ms;
    int parameter_count;
    int reserved;
} tg_kernel_info;

/* What a kernel takes at launch. Its strings live as long as the kernel. */
typedef struct tg_parameter {
    size_t size;
    const char *name;
    tg_type type;
    int rank; /* 0 for a scalar */
    int read, written;
    const char *extent_names[TG_MAX_RANK]; /* the scalar that gives each extent, or NULL if it is fixed */
    int64_t extents[TG_MAX_RANK];
} tg_parameter;

/* The product kernel that a plan for this problem would run. */
TG_API tg_status tg_kernel_from_problem(tg_kernel **kernel, const tg_problem *problem,
                                        const tg_config *config);

/* A kernel from the text of a .tile file. file_name is for messages. */
TG_API tg_status tg_kernel_from_tile(tg_kernel **kernel, const char *text, const char *file_name,
                                     const tg_define *defines, int define_count, const tg_config *config);

/* The bytes live as long as the kernel. Text is followed by a NUL that *size does not count. */
TG_API tg_status tg_kernel_emit(tg_kernel *kernel, tg_format format, const char **data, size_t *size);
TG_API tg_status tg_kernel_get_info(const tg_kernel *kernel, tg_kernel_info *info);
TG_API tg_status tg_kernel_get_parameter(const tg_kernel *kernel, int index, tg_parameter *parameter);

/* Compiles and loads on first use. Sizes that a tensor's shape gives need no argument of their own. */
TG_API tg_status tg_kernel_launch(tg_kernel *kernel, const tg_arg *args, int arg_count, tg_stream stream);
TG_API void tg_kernel_destroy(tg_kernel *kernel);

/* The product kernel that the plan runs for this m. The plan owns it; NULL if nothing is launched. */
TG_API tg_kernel *tg_plan_kernel(const tg_plan *plan, int64_t m);

/* ---- Looking inside a kernel ---- */

/* Lines for people: what was weighed in choosing a product's kernel, and what ruled out a faster one. Empty
 * for a tile kernel. This and the next live as long as the kernel, and are NULL if it is. */
TG_API const char *tg_kernel_reasons(const tg_kernel *kernel);

/* The tile IR that line numbers refer to: a tile kernel's text as it was given. */
TG_API const char *tg_kernel_source(const tg_kernel *kernel);

/* A config that asks for this kernel again. Nothing is left to choose; dependent_launch stays TG_AUTO only
 * where the product's own finish kernel overlaps it. Only for a product's kernel. */
TG_API tg_status tg_kernel_get_config(const tg_kernel *kernel, tg_config *config);

/* A stretch of shared memory. Regions may overlap. */
typedef struct tg_region {
    size_t size;
    const char *name;
    int offset, bytes;
    int copies, copy_stride; /* a pipe's stages */
    tg_type type;            /* TG_TYPE_DEFAULT for barriers, which have none of the rest */
    int rows, columns;
    int swizzle_bytes; /* 0 is none */
    int pitch_bytes;   /* between rows; a swizzled tile is cut into slabs of this width */
    int reserved;
} tg_region;

/* One digit of a mixed-radix index. A step moves `stride` elements along rows (axis 0) or columns (1). */
typedef struct tg_digit {
    int extent, axis, stride; /* along axis 2, threads hold copies */
} tg_digit;

/* Which thread holds which element of a tile in registers. Digits run from the least significant. */
typedef struct tg_layout {
    size_t size;
    const char *name; /* of its first value, or of its part in an mma */
    int line;
    tg_type type;
    int rows, columns;
    int opaque; /* wmma: a register stands for a whole fragment, whose order the hardware does not tell */
    tg_digit threads[4], registers[4];
    int reserved;
} tg_layout;

/* The strings live as long as the kernel. A layout that several tiles share is visited once. */
TG_API tg_status tg_kernel_list_regions(const tg_kernel *kernel,
                                        void (*visit)(void *user, const tg_region *region), void *user);
TG_API tg_status tg_kernel_list_layouts(const tg_kernel *kernel,
                                        void (*visit)(void *user, const tg_layout *layout), void *user);

/* How many blocks an SM holds at once: the least of what each resource allows. */
typedef struct tg_occupancy {
    size_t size;
    int blocks;
    int by_threads, by_registers, by_shared_memory, by_block_slots;
    int max_warps;        /* in an SM */
    int max_shared_bytes; /* of a block */
    int reserved;
} tg_occupancy;

TG_API tg_status tg_estimate_occupancy(const char *arch, int threads, int registers, int shared_bytes,
                                       tg_occupancy *occupancy);

/* Assembles anybody's PTX module with NVRTC. The cubin and ptxas's log live until `take` returns. With
 * line_info, the module may have one .file directive. */
TG_API tg_status tg_assemble(const char *ptx, const char *arch, int line_info,
                             void (*take)(void *user, const char *cubin, size_t size, const char *log),
                             void *user);

/* ---- Tuning ---- */

typedef struct tg_tune_settings {
    size_t size;
    double max_seconds; /* start no candidate after this long; 0 is 10 */
    void (*progress)(void *user, int done, int total, const char *best_summary, double best_us);
    void *user;
} tg_tune_settings;

typedef struct tg_tune_result {
    size_t size;
    double default_us, best_us;
    int timed, rejected; /* candidates */
    char summary[256];   /* the winner's config */
} tg_tune_result;

/* Checks and times configs on scratch buffers, and saves the fastest in config->tuning, where later calls
 * find it. The problem's own memory is not touched. `settings` and `result` may be NULL. */
TG_API tg_status tg_tune(const tg_problem *problem, const tg_config *config, const tg_tune_settings *settings,
                         tg_tune_result *result);

/* ---- Exporting kernels as C ---- */

/* One function to export: a product or a tile kernel. */
typedef struct tg_export_item {
    size_t size;
    const char *name;          /* follows the prefix and an underscore */
    const tg_problem *problem; /* its m is the greatest to serve; its pitches give only their alignment */
    int64_t min_m;             /* 0 is 1 */
    const char *tile, *file_name;
    const tg_define *defines;
    int define_count;
    int reserved;
} tg_export_item;

typedef struct tg_export_settings {
    size_t size;
    const char *prefix;
    /* Called with PREFIX.h, PREFIX.c and PREFIX.json, once all the work has succeeded. */
    void (*save)(void *user, const char *file_name, const char *text);
    void (*progress)(void *user, int done, int total); /* may be NULL */
    void *user;
} tg_export_settings;

/* Needs NVRTC but no GPU. Here config->arch may list several targets, with commas between them. */
TG_API tg_status tg_export(const tg_export_item *items, int item_count, const tg_config *config,
                           const tg_export_settings *settings);

/* ---- The installation and the disk cache ---- */

typedef enum tg_component { TG_DRIVER = 0, TG_NVRTC = 1, TG_LLVM = 2, TG_CACHE = 3 } tg_component;

/* Tries a component and describes it in a line. If it is unusable, the error gives the cause and the cure. */
TG_API tg_status tg_probe(tg_component component, char *description, size_t size);

/* Its strings live until the visitor returns. */
typedef struct tg_cache_entry {
    size_t size;
    const char *file;
    const char *name, *arch; /* empty if it is damaged */
    const char *damage;      /* NULL if it is sound */
    uint64_t bytes;
    int64_t last_used; /* seconds since 1970 */
} tg_cache_entry;

TG_API tg_status tg_cache_path(char *path, size_t size);

/* Reads and checks each entry, the most recently used first. */
TG_API tg_status tg_cache_list(void (*visit)(void *user, const tg_cache_entry *entry), void *user);

/* Removes damaged entries, then the least recently used until max_bytes are left; a negative max_bytes is
 * the cache's own cap. The last two may be NULL. */
TG_API tg_status tg_cache_prune(int64_t max_bytes, int64_t *removed_files, int64_t *removed_bytes);

/* ---- The simulator ---- */

typedef struct tg_sim_settings {
    size_t size;
    const char *card;   /* whose arithmetic and limits, such as "sm_90"; by default the kernel's target */
    uint64_t seed;      /* of the schedule */
    uint64_t max_steps; /* warp instructions in one block before it is stopped; 0 is the default limit */
    void (*progress)(void *user, double fraction, double seconds_left);
    /* After a launch, for each instruction that had bank conflicts. tile_line is 0 where none is known. */
    void (*conflicts)(void *user, const char *kernel, int ptx_line, int tile_line, uint64_t count);
    void *user;
    int sm_count; /* 0 is a small default, so that persistent loops wrap */
    int reserved;
} tg_sim_settings;

/* Totals over the simulator's launches. */
typedef struct tg_sim_stats {
    size_t size;
    uint64_t launches, instructions;
    uint64_t global_read_bytes, global_written_bytes;
    uint64_t shared_accesses, bank_conflicts;
} tg_sim_stats;

TG_API tg_status tg_sim_create(tg_sim **sim, const tg_sim_settings *settings);
TG_API tg_status tg_sim_get_stats(const tg_sim *sim, tg_sim_stats *stats);
TG_API void tg_sim_destroy(tg_sim *sim);

/* ---- Defaults ---- */

/* Dense, untransposed, one matrix, alpha 1 and beta 0. */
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

/* A dense row-major tensor. */
static inline tg_arg tg_arg_tensor(const char *name, const void *data, tg_type type, int rank,
                                   const int64_t *shape)
{
    tg_arg arg = tg_arg_scalar(name, 0);
    memcpy(&arg.data, &data, sizeof data); /* a cast would trouble users of -Wcast-qual */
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
