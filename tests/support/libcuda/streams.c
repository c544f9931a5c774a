/* Streams, graphs, events, and the work that goes on them. */
#include <pthread.h>
#include <stdlib.h>

#include "state.h"

enum { LAST_SPECIAL_STREAM = 2, PARAMETER_BYTES = 4096 };

typedef enum WorkKind { WORK_LAUNCH, WORK_FILL, WORK_COPY, WORK_OWN_BUFFER } WorkKind;

typedef struct Work {
    WorkKind kind;
    int ordinal;
    DriverKernel kernel;
    LaunchConfig config;
    LaunchAttribute attributes[2];
    void *parameters[MAX_PARAMETERS];
    TensorMap parameter_space[PARAMETER_BYTES / sizeof(TensorMap)];
    DevicePointer to, from;
    size_t bytes;
    unsigned char value;
    struct Work *next;
} Work;

struct DriverGraph {
    Work *first, **end;
    atomic_int users; /* an instance is the same object */
};

typedef struct Stream {
    DriverContext context;
    unsigned flags;
    DriverGraph capture;
    int mode;
    pthread_t capturer;
    atomic_bool ruined;
    struct Stream *next_capturing;
} Stream;

struct DriverEvent {
    double microseconds;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* of the next three, and of last_launch */
static Stream *capturing;
static double clock_microseconds;
static DriverKernel first_launched;
static _Thread_local int thread_mode = CAPTURE_GLOBAL;

static Stream *own_stream(tg_stream stream)
{
    return (uintptr_t)stream > LAST_SPECIAL_STREAM ? stream : NULL;
}

/* ---- Capture's rules ---- */

int standin_cuda_capture_mode(void)
{
    return thread_mode;
}

DriverResult standin_capture_exchange_mode(int *mode)
{
    if (*mode == CAPTURE_RELAXED)
        BEGIN_CALL();
    int previous = thread_mode;
    thread_mode = *mode;
    *mode = previous;
    return DRIVER_OK;
}

DriverResult check_safe_for_captures(void)
{
    bool forbidden = false;
    pthread_mutex_lock(&lock);
    for (Stream *stream = capturing; stream && thread_mode != CAPTURE_RELAXED;
         stream = stream->next_capturing) {
        bool own = pthread_equal(stream->capturer, pthread_self());
        if (own ? stream->mode != CAPTURE_RELAXED
                : stream->mode == CAPTURE_GLOBAL && thread_mode == CAPTURE_GLOBAL)
            stream->ruined = forbidden = true;
    }
    pthread_mutex_unlock(&lock);
    return forbidden ? refuse(DRIVER_CAPTURE_UNSUPPORTED, "operation not permitted when stream is capturing")
                     : DRIVER_OK;
}

static DriverResult check_legacy_stream(void)
{
    bool forbidden = false;
    pthread_mutex_lock(&lock);
    for (Stream *stream = capturing; stream; stream = stream->next_capturing)
        if (!(stream->flags & STREAM_NON_BLOCKING) && stream->context == current_context())
            stream->ruined = forbidden = true;
    pthread_mutex_unlock(&lock);
    return forbidden ? refuse(CAPTURE_IMPLICIT, "the legacy stream would depend on a capturing one")
                     : DRIVER_OK;
}

static DriverResult find_context(tg_stream handle, DriverContext *context)
{
    Stream *stream = own_stream(handle);
    *context = stream ? stream->context : current_context();
    if (!*context)
        return refuse(DRIVER_INVALID_CONTEXT, "no context is current");
    if (!stream)
        return check_legacy_stream();
    return stream->ruined ? refuse(CAPTURE_INVALIDATED, "an earlier error ruined the capture") : DRIVER_OK;
}

static DriverResult begin_stream_call(tg_stream stream, DriverContext *context)
{
    BEGIN_CALL();
    return find_context(stream, context);
}

/* ---- Streams ---- */

DriverResult standin_stream_create(tg_stream *handle, unsigned flags)
{
    int ordinal;
    CHECK(begin_context_call(&ordinal));
    Stream *stream = calloc(1, sizeof *stream);
    stream->context = current_context();
    stream->flags = flags;
    standin_cuda.live_objects++;
    *handle = stream;
    return DRIVER_OK;
}

DriverResult standin_stream_destroy(tg_stream stream)
{
    free(stream);
    standin_cuda.live_objects--;
    return DRIVER_OK;
}

DriverResult standin_stream_context(tg_stream stream, DriverContext *context)
{
    return begin_stream_call(stream, context);
}

DriverResult standin_synchronize(tg_stream handle)
{
    DriverContext context;
    Stream *stream = own_stream(handle);
    CHECK(begin_stream_call(handle, &context));
    standin_cuda.synchronizations++;
    if (stream && stream->capture) {
        stream->ruined = true;
        return refuse(DRIVER_CAPTURE_UNSUPPORTED, "a capturing stream cannot be synchronised");
    }
    return DRIVER_OK;
}

/* ---- Work ---- */

static DriverResult run_kernel(Work *work, bool idle)
{
    pthread_mutex_lock(&lock);
    clock_microseconds += work->kernel->microseconds;
    if (!first_launched || !standin_cuda.wrong_after_first)
        first_launched = standin_cuda.wrong_after_first ? work->kernel : NULL;
    idle |= first_launched && first_launched != work->kernel;
    pthread_mutex_unlock(&lock);
    if (idle)
        return DRIVER_OK;
    if (!work->kernel->simulated)
        return refuse(INVALID_HANDLE, "the kernel was unloaded, or loaded while the stand-in was idle");
    return leave_simulator(
        enter_simulator(work->ordinal)
            ->launch(&work->config, (DriverFunction)work->kernel->simulated, work->parameters, NULL));
}

static DriverResult run(Work *work, bool idle)
{
    switch (work->kind) {
    case WORK_LAUNCH:
        return run_kernel(work, idle);
    case WORK_FILL:
        return leave_simulator(
            enter_simulator(work->ordinal)->fill(work->to, work->value, work->bytes, NULL));
    case WORK_COPY:
        return leave_simulator(
            enter_simulator(work->ordinal)->upload(work->to, (void *)(uintptr_t)work->from, work->bytes));
    default:
        return DRIVER_OK;
    }
}

static Work *new_work(WorkKind kind, DriverContext context)
{
    Work *work = aligned_alloc(_Alignof(Work), sizeof *work);
    work->kind = kind;
    work->ordinal = context->ordinal;
    work->next = NULL;
    return work;
}

static DriverGraph capture_of(tg_stream stream)
{
    return own_stream(stream) ? own_stream(stream)->capture : NULL;
}

/* Takes the work over. */
static DriverResult submit(Work *work, tg_stream stream)
{
    DriverGraph graph = capture_of(stream);
    if (graph) {
        *graph->end = work;
        graph->end = &work->next;
        return DRIVER_OK;
    }
    DriverResult result = run(work, standin_cuda.idle);
    free(work);
    return result;
}

static void note_launch(const LaunchConfig *config, DriverKernel kernel, DriverContext context)
{
    StandinLaunch launch = {
        .config = *config, .cluster_size = 1, .from_cubin = kernel->from_cubin, .context = context};
    for (unsigned i = 0; i < config->attribute_count; i++) {
        if (config->attributes[i].id == LAUNCH_CLUSTER)
            launch.cluster_size = config->attributes[i].value.cluster[0];
        launch.dependent |=
            config->attributes[i].id == LAUNCH_DEPENDENT && config->attributes[i].value.enabled;
    }
    standin_cuda.launches++;
    pthread_mutex_lock(&lock);
    standin_cuda.last_launch = launch;
    pthread_mutex_unlock(&lock);
}

DriverResult standin_launch(const LaunchConfig *config, DriverFunction function, void **parameters,
                            void **extra)
{
    DriverKernel kernel = (DriverKernel)function;
    DriverContext context;
    CHECK(begin_stream_call(config->stream, &context));
    if (extra || config->attribute_count > 2 || config->grid[0] == 0 ||
        (int)config->shared_bytes > kernel->shared_limits[context->ordinal])
        return refuse(DRIVER_INVALID_VALUE,
                      "invalid launch: an empty grid, or more shared memory than was reserved");
    note_launch(config, kernel, context);
    Work *work = new_work(WORK_LAUNCH, context);
    work->kernel = kernel;
    work->config = *config;
    work->config.attributes = work->attributes;
    for (unsigned i = 0; i < config->attribute_count; i++)
        work->attributes[i] = config->attributes[i];
    for (int i = 0, offset = 0; i < kernel->parameter_count; offset += kernel->parameter_bytes[i++]) {
        offset = (int)round_up(offset, kernel->parameter_bytes[i]);
        work->parameters[i] =
            memcpy((char *)work->parameter_space + offset, parameters[i], (size_t)kernel->parameter_bytes[i]);
    }
    return submit(work, config->stream);
}

static atomic_bool filled; /* since the last replay of a graph */

DriverResult standin_fill(DevicePointer to, unsigned char value, size_t bytes, tg_stream stream)
{
    DriverContext context;
    CHECK(begin_stream_call(stream, &context));
    filled = true;
    Work *work = new_work(WORK_FILL, context);
    work->to = to;
    work->value = value;
    work->bytes = bytes;
    return submit(work, stream);
}

DriverResult standin_copy(DevicePointer to, DevicePointer from, size_t bytes, tg_stream stream)
{
    DriverContext context;
    CHECK(begin_stream_call(stream, &context));
    Work *work = new_work(WORK_COPY, context);
    work->to = to;
    work->from = from;
    work->bytes = bytes;
    return submit(work, stream);
}

DriverResult standin_upload_async(DevicePointer to, const void *from, size_t bytes, tg_stream stream)
{
    return standin_copy(to, (uintptr_t)from, bytes, stream);
}

DriverResult standin_download_async(void *to, DevicePointer from, size_t bytes, tg_stream stream)
{
    return standin_copy((uintptr_t)to, from, bytes, stream);
}

DriverResult standin_upload(DevicePointer to, const void *from, size_t bytes)
{
    return standin_upload_async(to, from, bytes, NULL);
}

DriverResult standin_download(void *to, DevicePointer from, size_t bytes)
{
    standin_cuda.synchronizations++;
    return standin_download_async(to, from, bytes, NULL);
}

DriverResult standin_pool_allocate(DevicePointer *address, size_t bytes, DriverPool pool, tg_stream stream)
{
    DriverContext context;
    CHECK(begin_stream_call(stream, &context));
    if (!pool)
        return refuse(DRIVER_INVALID_VALUE, "no pool");
    if (!capture_of(stream))
        CHECK(check_safe_for_captures());
    CHECK(allocate_buffer(context->ordinal, address, bytes));
    Work *work = new_work(WORK_OWN_BUFFER, context);
    work->to = *address;
    return submit(work, stream);
}

DriverResult standin_pool_free(DevicePointer address, tg_stream stream)
{
    DriverContext context;
    CHECK(find_context(stream, &context));
    return capture_of(stream) ? DRIVER_OK : free_buffer(context->ordinal, address);
}

/* ---- Graphs ---- */

DriverResult standin_capture_begin(tg_stream handle, int mode)
{
    Stream *stream = own_stream(handle);
    BEGIN_CALL();
    if (!stream || stream->capture)
        return refuse(DRIVER_CAPTURE_UNSUPPORTED, "this stream cannot begin a capture");
    stream->capture = calloc(1, sizeof *stream->capture);
    stream->capture->end = &stream->capture->first;
    stream->capture->users = 1;
    stream->mode = mode;
    stream->capturer = pthread_self();
    standin_cuda.live_objects++;
    pthread_mutex_lock(&lock);
    stream->next_capturing = capturing;
    capturing = stream;
    pthread_mutex_unlock(&lock);
    return DRIVER_OK;
}

DriverResult standin_capture_end(tg_stream handle, DriverGraph *graph)
{
    Stream *stream = own_stream(handle);
    if (!stream || !stream->capture)
        return refuse(DRIVER_INVALID_VALUE, "the stream is not capturing");
    pthread_mutex_lock(&lock);
    Stream **link = &capturing;
    while (*link != stream)
        link = &(*link)->next_capturing;
    *link = stream->next_capturing;
    pthread_mutex_unlock(&lock);
    *graph = stream->capture;
    stream->capture = NULL;
    DriverResult result = atomic_exchange(&stream->ruined, false)
                              ? refuse(CAPTURE_INVALIDATED, "an earlier error ruined the capture")
                              : begin_call();
    if (result != DRIVER_OK) {
        standin_graph_destroy(*graph);
        *graph = NULL;
    }
    return result;
}

DriverResult standin_graph_instantiate(DriverGraphExec *instance, DriverGraph graph, unsigned long long flags)
{
    (void)flags;
    BEGIN_CALL();
    graph->users++;
    *instance = (DriverGraphExec)graph;
    return DRIVER_OK;
}

DriverResult standin_graph_launch(DriverGraphExec instance, tg_stream stream)
{
    DriverContext context;
    CHECK(begin_stream_call(stream, &context));
    bool wakes = atomic_exchange(&filled, false) && getenv("STANDIN_CUDA_FILL_WAKES_GRAPH");
    for (Work *work = ((DriverGraph)instance)->first; work; work = work->next)
        CHECK(run(work, standin_cuda.idle || (standin_cuda.idle_graphs && !wakes)));
    return DRIVER_OK;
}

DriverResult standin_graph_destroy(DriverGraph graph)
{
    if (--graph->users > 0)
        return DRIVER_OK;
    for (Work *work = graph->first, *next; work; work = next) {
        next = work->next;
        if (work->kind == WORK_OWN_BUFFER)
            free_buffer(work->ordinal, work->to);
        free(work);
    }
    free(graph);
    standin_cuda.live_objects--;
    return DRIVER_OK;
}

DriverResult standin_graph_exec_destroy(DriverGraphExec instance)
{
    return standin_graph_destroy((DriverGraph)instance);
}

/* ---- Events ---- */

DriverResult standin_event_create(DriverEvent *event, unsigned flags)
{
    (void)flags;
    int ordinal;
    CHECK(begin_context_call(&ordinal));
    *event = calloc(1, sizeof **event);
    standin_cuda.live_objects++;
    return DRIVER_OK;
}

DriverResult standin_event_destroy(DriverEvent event)
{
    free(event);
    standin_cuda.live_objects--;
    return DRIVER_OK;
}

DriverResult standin_event_record(DriverEvent event, tg_stream stream)
{
    DriverContext context;
    CHECK(begin_stream_call(stream, &context));
    pthread_mutex_lock(&lock);
    event->microseconds = clock_microseconds;
    pthread_mutex_unlock(&lock);
    return DRIVER_OK;
}

DriverResult standin_event_synchronize(DriverEvent event)
{
    BEGIN_CALL();
    standin_cuda.synchronizations++;
    return event ? DRIVER_OK : INVALID_HANDLE;
}

DriverResult standin_event_elapsed(float *ms, DriverEvent start, DriverEvent stop)
{
    BEGIN_CALL();
    *ms = (float)((stop->microseconds - start->microseconds) / 1000);
    return DRIVER_OK;
}
