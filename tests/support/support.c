#include "support.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/compile.h"
#include "runtime/file.h"

void check_contains(const char *text, const char *words, const char *file, int line)
{
    if (text && strstr(text, words))
        return;
    print_error("\"%s\" is not in: %s\n", words, text ? text : "NULL");
    _fail(file, line);
}

void check_status(tg_status got, tg_status wanted, const char *words, const char *call, const char *file,
                  int line)
{
    if (got != wanted) {
        print_error("%s gave %d, not %d: %s\n", call, got, wanted, got ? tg_last_error() : "");
        _fail(file, line);
    }
    check_contains(tg_last_error(), words, file, line);
}

/* ---- Files and variables ---- */

static char scratch[PATH_MAX / 2];
static struct {
    const char *name;
    char *value;
} saved[32];
static int saved_count;

static void assign(const char *name, const char *value)
{
    if (value)
        setenv(name, value, 1);
    else
        unsetenv(name);
}

void set_variable(const char *name, const char *value)
{
    const char *old = getenv(name);
    REQUIRE(saved_count < COUNT_OF(saved));
    saved[saved_count].name = name;
    saved[saved_count++].value = old ? strdup(old) : NULL;
    assign(name, value);
}

const char *scratch_path(const char *name)
{
    static char paths[4][PATH_MAX];
    static int next;
    char *path = paths[next++ % COUNT_OF(paths)];
    snprintf(path, PATH_MAX, "%s/%.200s", scratch, name);
    return path;
}

int enter_scratch_folder(void **state)
{
    (void)state;
    const char *parent = getenv("TMPDIR");
    snprintf(scratch, sizeof scratch, "%s/tilegen-test-XXXXXX", parent ? parent : P_tmpdir);
    if (!mkdtemp(scratch))
        return -1;
    set_variable("TILEGEN_CACHE_DIR", scratch_path("cache"));
    memory_cache_trim(0);
    return 0;
}

int leave_scratch_folder(void **state)
{
    (void)state;
    while (saved_count > 0) {
        saved_count--;
        assign(saved[saved_count].name, saved[saved_count].value);
        free(saved[saved_count].value);
    }
    remove_tree(scratch);
    return 0;
}

void write_file(const char *path, const void *bytes, size_t size)
{
    REQUIRE(file_replace(path, bytes, size, 0644) == 0);
}

char *read_file(const char *path, size_t *size)
{
    char *bytes;
    struct stat facts;
    REQUIRE(file_read(path, SIZE_MAX - 1, &bytes, &facts) == 0);
    if (size)
        *size = (size_t)facts.st_size;
    return bytes;
}

static int remove_item(const char *path, const struct stat *facts, int kind, struct FTW *walk)
{
    (void)facts, (void)kind, (void)walk;
    return remove(path);
}

void remove_tree(const char *path)
{
    nftw(path, remove_item, 8, FTW_DEPTH | FTW_PHYS);
}

int count_files(const char *folder)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return 0;
    int count = 0;
    for (struct dirent *item; (item = readdir(listing));)
        count += item->d_name[0] != '.';
    closedir(listing);
    return count;
}

char *capture_log(void (*body)(void))
{
    int original = dup(STDERR_FILENO), log = open(scratch_path("log"), O_WRONLY | O_CREAT | O_TRUNC, 0600);
    REQUIRE(original >= 0 && log >= 0);
    setenv("TILEGEN_LOG", "1", 1);
    dup2(log, STDERR_FILENO);
    body();
    dup2(original, STDERR_FILENO);
    unsetenv("TILEGEN_LOG");
    close(original);
    close(log);
    return read_file(scratch_path("log"), NULL);
}

/* ---- Processes and threads ---- */

void require(bool condition, const char *text, const char *file, int line)
{
    if (condition)
        return;
    printf("%s:%d: %s does not hold; the last error was: %s\n", file, line, text, tg_last_error());
    fflush(stdout);
    _exit(1);
}

int start_child(void (*body)(void))
{
    fflush(NULL);
    int child = fork();
    REQUIRE(child >= 0);
    if (child > 0)
        return child;
    signal(SIGSEGV, SIG_DFL); /* not cmocka's handler, which would go on to the next test */
    alarm(200);
    body();
    _exit(0);
}

void assert_child_succeeds(int child)
{
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

typedef struct Runner {
    pthread_t thread;
    pthread_barrier_t *start;
    void (*body)(int index);
    int index;
} Runner;

static void *run_body(void *argument)
{
    Runner *runner = argument;
    pthread_barrier_wait(runner->start);
    runner->body(runner->index);
    return NULL;
}

void run_on_small_stacks(void (*body)(int index), int count)
{
    Runner runners[64];
    pthread_barrier_t start;
    pthread_attr_t attributes;
    REQUIRE(count <= COUNT_OF(runners));
    pthread_barrier_init(&start, NULL, (unsigned)count);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 64 << 10);
    for (int i = 0; i < count; i++) {
        runners[i] = (Runner){.start = &start, .body = body, .index = i};
        REQUIRE(pthread_create(&runners[i].thread, &attributes, run_body, &runners[i]) == 0);
    }
    for (int i = 0; i < count; i++)
        pthread_join(runners[i].thread, NULL);
    pthread_attr_destroy(&attributes);
    pthread_barrier_destroy(&start);
}
