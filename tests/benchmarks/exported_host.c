/* Checks and times exported layers. exported_layers.py writes layers.h, and links this with the export alone.
 * Usage: host [LIBRARY]
 * Given libtilegen.so, it goes on to open that and to time the JIT's kernels in the same rounds. */
#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "layers.h"
#include "llama.h"
#include "runtime/driver.h"

enum { EXIT_SKIPPED = 77, ROUNDS = 9, ROUND_US = 2000, SAMPLES = 512, POISON = 0xFFFF };
enum { EXPORTED, JIT, CONTENDERS };

typedef uint16_t Bf16;

typedef struct Layer {
    int n, k;
    size_t (*workspace_size)(int m);
    int (*launch)(int m, const Bf16 *a, const Bf16 *b, Bf16 *d, void *workspace, size_t bytes);
} Layer;

/* Each copy's A and B follow one another in `inputs`, and its D lies in `outputs`. */
typedef struct Trial {
    const Layer *layer;
    int m, copies;
    size_t input_count, output_count;
    tg_problem problem;
    tg_plan *plan;
    void *workspace;
    size_t workspace_bytes;
} Trial;

static Driver cuda;
static tg_stream stream;
static DriverEvent start, stop;
static llama_kernels *kernels;
static size_t ring_count; /* elements that fill L2 twice */
static Bf16 *inputs, *outputs, *host_inputs, *host_output;
static bool failed;

static struct {
    __typeof__(tg_plan_create) *create;
    __typeof__(tg_plan_workspace_size) *workspace_size;
    __typeof__(tg_plan_launch) *launch;
    __typeof__(tg_plan_destroy) *destroy;
    __typeof__(tg_last_error) *last_error;
} jit;

#define X(name, n, k)                                                                                        \
    static size_t size_##name(int m)                                                                         \
    {                                                                                                        \
        return name##_workspace_size(kernels, m);                                                            \
    }                                                                                                        \
    static int launch_##name(int m, const Bf16 *a, const Bf16 *b, Bf16 *d, void *workspace, size_t bytes)    \
    {                                                                                                        \
        return name(kernels, &(name##_args){.m = m, .a = a, .b = b, .d = d}, workspace, bytes, stream);      \
    }
LAYERS(X)
#undef X

#define X(name, n, k) {n, k, size_##name, launch_##name},
static const Layer layers[] = {LAYERS(X)};
#undef X
static const int rows[] = {ROWS}; /* ascending */

static void need(bool condition, const char *action, const char *reason)
{
    if (!condition) {
        fprintf(stderr, "could not %s: %s\n", action, reason);
        exit(EXIT_FAILURE);
    }
}

static void need_cuda(DriverResult result, const char *call)
{
    const char *words = NULL;
    if (result != DRIVER_OK)
        cuda.error_string(result, &words);
    need(result == DRIVER_OK, call, words ? words : "unknown error");
}
#define CUDA(call) need_cuda(cuda.call, #call)

static void need_exported(int error)
{
    need(!error, "use the exported kernels", llama_error_string(error));
}

static void need_jit(tg_status status)
{
    need(status == TG_OK, "use the JIT", jit.last_error());
}

/* ---- Setting up ---- */

static bool open_driver(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    DriverResult (*find)(const char *, void *, int, uint64_t, int *);
    if (!library || !(*(void **)&find = dlsym(library, "cuGetProcAddress_v2")))
        return false;
#define X(field, name, version, parameters)                                                                  \
    if (find(#name, &cuda.field, version, 0, NULL) != DRIVER_OK || !cuda.field)                              \
        return false;
    DRIVER_LAUNCH_FUNCTIONS(X)
    DRIVER_GPU_FUNCTIONS(X)
#undef X
    return cuda.init(0) == DRIVER_OK;
}

static void open_jit(const char *path)
{
    void *library = dlopen(path, RTLD_NOW);
    need(library != NULL, "open the library", dlerror());
    *(void **)&jit.create = dlsym(library, "tg_plan_create");
    *(void **)&jit.workspace_size = dlsym(library, "tg_plan_workspace_size");
    *(void **)&jit.launch = dlsym(library, "tg_plan_launch");
    *(void **)&jit.destroy = dlsym(library, "tg_plan_destroy");
    *(void **)&jit.last_error = dlsym(library, "tg_last_error");
    need(jit.create != NULL, "open the library", "it is not libtilegen");
}

static void *allocate(size_t bytes)
{
    DevicePointer address;
    CUDA(allocate(&address, bytes ? bytes : 1));
    return (void *)(uintptr_t)address;
}

static size_t larger(size_t a, size_t b)
{
    return a > b ? a : b;
}

static uint32_t random_bits(void)
{
    static uint64_t state;
    state = state * 6364136223846793005 + 1442695040888963407;
    return (uint32_t)(state >> 32);
}

static double value_of(Bf16 element)
{
    float value;
    memcpy(&value, &(uint32_t){(uint32_t)element << 16}, sizeof value);
    return value;
}

/* Normal values, drawn from a pool because so many are needed. */
static void randomize(Bf16 *elements, size_t count)
{
    Bf16 pool[4096];
    for (int i = 0; i < COUNT_OF(pool); i++) {
        double radius = sqrt(-2 * log((random_bits() + 1.0) * 0x1p-32));
        float value = (float)(radius * cos(2 * M_PI * random_bits() * 0x1p-32));
        uint32_t bits;
        memcpy(&bits, &value, sizeof bits);
        pool[i] = (Bf16)(bits >> 16);
    }
    for (size_t i = 0; i < count; i++)
        elements[i] = pool[random_bits() >> 20];
}

static void make_buffers(void)
{
    int l2_bytes;
    CUDA(device_attribute(&l2_bytes, DEVICE_L2_BYTES, 0));
    ring_count = 2 * (size_t)l2_bytes / sizeof(Bf16);
    size_t m = (size_t)rows[COUNT_OF(rows) - 1], input_count = 0, output_count = 0;
    for (const Layer *layer = layers; layer < layers + COUNT_OF(layers); layer++) {
        input_count = larger(input_count, ring_count + (m + layer->n) * layer->k);
        output_count = larger(output_count, ring_count + m * layer->n);
    }
    host_inputs = malloc(input_count * sizeof(Bf16));
    host_output = malloc(output_count * sizeof(Bf16));
    need(host_inputs && host_output, "make the matrices", "out of memory");
    randomize(host_inputs, input_count);
    inputs = allocate(input_count * sizeof(Bf16));
    outputs = allocate(output_count * sizeof(Bf16));
    CUDA(upload((uintptr_t)inputs, host_inputs, input_count * sizeof(Bf16)));
}

/* ---- Timing ---- */

typedef struct Replay {
    DriverGraphExec graph;
    int launches;
} Replay;

static void launch(const Trial *trial, int contender, int copy)
{
    tg_problem problem = trial->problem;
    problem.a = inputs + copy * trial->input_count;
    problem.b = inputs + copy * trial->input_count + problem.m * problem.k;
    problem.d = outputs + copy * trial->output_count;
    if (contender == JIT)
        need_jit(jit.launch(trial->plan, &problem, trial->workspace, trial->workspace_bytes, stream));
    else
        need_exported(trial->layer->launch(trial->m, problem.a, problem.b, problem.d, trial->workspace,
                                           trial->workspace_bytes));
}

static Replay capture(const Trial *trial, int contender, int turns)
{
    Replay replay = {.launches = turns * trial->copies};
    DriverGraph graph;
    CUDA(capture_begin(stream, CAPTURE_THREAD_LOCAL));
    for (int i = 0; i < replay.launches; i++)
        launch(trial, contender, i % trial->copies);
    CUDA(capture_end(stream, &graph));
    CUDA(graph_instantiate(&replay.graph, graph, 0));
    CUDA(graph_destroy(graph));
    return replay;
}

/* An untimed replay keeps the GPU busy while the host submits the timed one. */
static double replay_us(Replay replay)
{
    float milliseconds;
    CUDA(graph_launch(replay.graph, stream));
    CUDA(event_record(start, stream));
    CUDA(graph_launch(replay.graph, stream));
    CUDA(event_record(stop, stream));
    CUDA(event_synchronize(stop));
    CUDA(event_elapsed(&milliseconds, start, stop));
    return 1000.0 * milliseconds / replay.launches;
}

static Replay prepare_replay(const Trial *trial, int contender)
{
    launch(trial, contender, 0); /* a first launch may load code */
    Replay turn = capture(trial, contender, 1);
    int turns = (int)fmin(ceil(ROUND_US / (trial->copies * replay_us(turn))), 256);
    CUDA(graph_exec_destroy(turn.graph));
    return capture(trial, contender, turns);
}

/* The graph must write all of the last copy's D, and a sample of it must be right. */
static bool is_right(const Trial *trial, Replay replay)
{
    size_t last = (size_t)trial->copies - 1, count = trial->output_count;
    size_t m = (size_t)trial->m, n = (size_t)trial->layer->n, k = (size_t)trial->layer->k;
    DevicePointer d = (uintptr_t)(outputs + last * count);
    CUDA(fill(d, POISON & 0xFF, count * sizeof(Bf16), stream));
    CUDA(graph_launch(replay.graph, stream));
    CUDA(synchronize(stream));
    CUDA(download(host_output, d, count * sizeof(Bf16)));
    for (size_t i = 0; i < count; i++)
        if (host_output[i] == POISON)
            return false;
    const Bf16 *a = host_inputs + last * trial->input_count, *b = a + m * k;
    for (int sample = 0; sample < SAMPLES; sample++) {
        size_t at = sample ? random_bits() % count : count - 1;
        double sum = 0, magnitude = 0;
        for (size_t i = 0; i < k; i++) {
            double product = value_of(a[at / n * k + i]) * value_of(b[at % n * k + i]);
            sum += product;
            magnitude += fabs(product);
        }
        /* Rounding to bf16, and sums in f32. */
        if (!(fabs(value_of(host_output[at]) - sum) <= 0x1p-8 * fabs(sum) + 0x1p-16 * magnitude))
            return false;
    }
    return true;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void report(const Layer *layer, int m, int contenders)
{
    Trial trial = {.layer = layer,
                   .m = m,
                   .input_count = ((size_t)m + layer->n) * layer->k,
                   .output_count = (size_t)m * layer->n,
                   .problem = tg_problem_init(TG_BF16, m, layer->n, layer->k),
                   .workspace_bytes = layer->workspace_size(m)};
    trial.problem.trans_b = 1;
    trial.copies = (int)(ring_count / (trial.input_count + trial.output_count)) + 1;
    if (contenders > JIT) {
        need_jit(jit.create(&trial.plan, &trial.problem, NULL));
        trial.workspace_bytes = larger(trial.workspace_bytes, jit.workspace_size(trial.plan));
    }
    trial.workspace = allocate(trial.workspace_bytes);

    Replay replays[CONTENDERS];
    double times[CONTENDERS][ROUNDS];
    for (int i = 0; i < contenders; i++)
        replays[i] = prepare_replay(&trial, i);
    for (int round = 0; round < ROUNDS; round++)
        for (int turn = 0; turn < contenders; turn++) {
            int i = (turn + round) % contenders;
            times[i][round] = replay_us(replays[i]);
        }
    printf("%6d %6d %6d", m, layer->n, layer->k);
    bool right = true;
    for (int i = 0; i < contenders; i++) {
        qsort(times[i], ROUNDS, sizeof(double), ascending);
        if (is_right(&trial, replays[i])) {
            printf(" %12.2f", times[i][ROUNDS / 2]);
        } else {
            printf(" %12s", "WRONG");
            right = false;
        }
        CUDA(graph_exec_destroy(replays[i].graph));
    }
    if (right && contenders > JIT)
        printf(" %15.3f", times[EXPORTED][ROUNDS / 2] / times[JIT][ROUNDS / 2]);
    printf("\n");
    failed |= !right;
    CUDA(free((uintptr_t)trial.workspace));
    if (trial.plan)
        jit.destroy(trial.plan);
}

static void report_all(int contenders)
{
    printf("\n     m      n      k  exported us%s\n",
           contenders > JIT ? "       JIT us  exported / JIT" : "");
    for (int layer = 0; layer < COUNT_OF(layers); layer++)
        for (int i = 0; i < COUNT_OF(rows); i++)
            report(&layers[layer], rows[i], contenders);
}

static void report_absence(const char *name, const char *file)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    need(maps != NULL, "read /proc/self/maps", "it does not open");
    char line[8192];
    bool found = false;
    while (fgets(line, sizeof line, maps))
        found |= strstr(line, file) != NULL;
    fclose(maps);
    printf("/proc/self/maps: %s is %s\n", name, found ? "LOADED" : "not loaded");
    failed |= found;
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (!open_driver()) {
        printf("skipped, since there is no GPU\n");
        return EXIT_SKIPPED;
    }
    DriverContext context;
    char name[64] = "";
    CUDA(primary_retain(&context, 0));
    CUDA(context_push(context));
    CUDA(device_name(name, sizeof name - 1, 0));
    CUDA(stream_create(&stream, 0)); /* a blocking one, so that it waits for the upload */
    CUDA(event_create(&start, 0));
    CUDA(event_create(&stop, 0));
    need_exported(llama_open(&kernels));
    make_buffers();

    printf("%s, bf16 nt, medians of %d graph replays\n", name, ROUNDS);
    report_all(1);
    report_absence("NVRTC", "/libnvrtc");
    report_absence("libtilegen", "/libtilegen");
    if (argc > 1) {
        open_jit(argv[1]);
        report_all(CONTENDERS);
    }
    llama_close(kernels);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
