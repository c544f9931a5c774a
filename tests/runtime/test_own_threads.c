/* tilegen's own threads take none of the host's signals, and none of its locale. */
#include <locale.h>
#include <signal.h>
#include <stdlib.h>

#include "runtime/threads.h"
#include "support.h"

typedef struct Surroundings {
    sigset_t blocked;
    size_t character_bytes;
} Surroundings;

static tg_status look_around(void *context)
{
    Surroundings *seen = context;
    pthread_sigmask(SIG_BLOCK, NULL, &seen->blocked);
    seen->character_bytes = MB_CUR_MAX;
    return TG_OK;
}

static void signals_are_left_to_the_hosts_threads(void **state)
{
    (void)state;
    Surroundings before, inside, after;
    look_around(&before);
    assert_ok(run_on_large_stack(look_around, &inside));
    look_around(&after);
    const int signals[] = {SIGINT, SIGTERM, SIGALRM, SIGCHLD, SIGUSR1, SIGPROF, SIGRTMIN};
    for (int i = 0; i < COUNT_OF(signals); i++) {
        assert_true(sigismember(&inside.blocked, signals[i]));
        assert_int_equal(sigismember(&after.blocked, signals[i]), sigismember(&before.blocked, signals[i]));
    }
}

static void work_runs_in_the_c_locale(void **state)
{
    (void)state;
    Surroundings inside;
    assert_non_null(setlocale(LC_ALL, "C.UTF-8"));
    assert_ok(run_on_large_stack(look_around, &inside));
    assert_int_equal(inside.character_bytes, 1);
    assert_true(MB_CUR_MAX > 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(signals_are_left_to_the_hosts_threads),
                                       cmocka_unit_test(work_runs_in_the_c_locale)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
