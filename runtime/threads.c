#include "runtime/threads.h"

#include <fenv.h>
#include <locale.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

enum { LARGE_STACK_BYTES = 8 << 20, MAX_PARALLEL_THREADS = 32, FORK_PATIENCE_SECONDS = 10 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static unsigned generation = 1;
static int running_jobs;
static _Thread_local bool on_large_stack;

void tables_lock(void)
{
    pthread_mutex_lock(&mutex);
}

void tables_unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

/* ---- fork ---- */

/* The wait is bounded, in case a job needs a lock that another fork handler has taken. */
static void before_fork(void)
{
    struct timespec deadline = {.tv_sec = time(NULL) + FORK_PATIENCE_SECONDS};
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    tables_lock();
    while (running_jobs > 0 && !on_large_stack && pthread_cond_timedwait(&changed, &mutex, &deadline) == 0)
        continue;
    pthread_setcancelstate(cancel_state, NULL);
}

static void after_fork_in_child(void)
{
    generation++;
    running_jobs = 0;
    pthread_cond_init(&changed, NULL);
    tables_unlock();
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(before_fork, tables_unlock, after_fork_in_child);
}

unsigned fork_generation(void)
{
    return generation;
}

/* ---- Gates ---- */

void gate_enter(Gate *gate)
{
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    tables_lock();
    while (gate->holder_generation == generation)
        pthread_cond_wait(&changed, &mutex);
    *gate = (Gate){generation, cancel_state};
    tables_unlock();
}

void gate_leave(Gate *gate)
{
    tables_lock();
    int cancel_state = gate->cancel_state;
    gate->holder_generation = 0;
    pthread_cond_broadcast(&changed);
    tables_unlock();
    pthread_setcancelstate(cancel_state, NULL);
}

/* ---- Our own threads ---- */

/* The thread blocks every signal, so that the host's handlers run only on the host's threads. */
static int start_thread(pthread_t *thread, void *(*body)(void *), void *argument)
{
    pthread_attr_t attributes;
    sigset_t all, callers;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, LARGE_STACK_BYTES);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &callers);
    int error = pthread_create(thread, &attributes, body, argument);
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    pthread_attr_destroy(&attributes);
    return error;
}

typedef struct Job {
    tg_status (*work)(void *context);
    void *context;
    tg_status status;
    char message[4096];
} Job;

static void *run_job(void *argument)
{
    Job *job = argument;
    on_large_stack = true;
    uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0));
    fesetenv(FE_DFL_ENV);
    job->status = job->work(job->context);
    snprintf(job->message, sizeof job->message, "%s", error_message());
    return NULL;
}

static void count_job(int change)
{
    tables_lock();
    running_jobs += change;
    pthread_cond_broadcast(&changed);
    tables_unlock();
}

tg_status run_on_large_stack(tg_status (*work)(void *context), void *context)
{
    if (on_large_stack)
        return work(context);
    Job job = {.work = work, .context = context};
    pthread_t thread;
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    count_job(1);
    int error = start_thread(&thread, run_job, &job);
    if (!error)
        pthread_join(thread, NULL);
    count_job(-1);
    pthread_setcancelstate(cancel_state, NULL);
    if (error)
        return error_set(TG_ERROR_MEMORY, "could not start the compiler's thread: %s", strerror(error));
    return job.status == TG_OK ? TG_OK : error_set(job.status, "%s", job.message);
}

typedef struct Loop {
    void (*work)(void *context, int index);
    void *context;
    int count;
    atomic_int next;
} Loop;

static void *run_loop(void *argument)
{
    Loop *loop = argument;
    for (int index; (index = atomic_fetch_add(&loop->next, 1)) < loop->count;)
        loop->work(loop->context, index);
    return NULL;
}

int parallel_thread_count(void)
{
    cpu_set_t processors;
    return sched_getaffinity(0, sizeof processors, &processors) == 0
               ? min_int(CPU_COUNT(&processors), MAX_PARALLEL_THREADS)
               : 1;
}

void run_in_parallel(void (*work)(void *context, int index), void *context, int count)
{
    Loop loop = {work, context, count, 0};
    int helpers = min_int(parallel_thread_count(), count) - 1, started = 0, cancel_state;
    pthread_t threads[MAX_PARALLEL_THREADS];
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    while (started < helpers && start_thread(&threads[started], run_loop, &loop) == 0)
        started++;
    run_loop(&loop);
    while (started > 0)
        pthread_join(threads[--started], NULL);
    pthread_setcancelstate(cancel_state, NULL);
}
