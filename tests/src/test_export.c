/* tg_export's own checks. tests/tools/test_export.py runs what it writes. */
#include "support.h"

typedef struct Saved {
    int files;
    bool declares_both;
} Saved;

static void save(void *user, const char *file_name, const char *text)
{
    Saved *saved = user;
    saved->files++;
    if (strcmp(file_name, "net.h") == 0)
        saved->declares_both = strstr(text, "int net_up(") && strstr(text, "int net_down(");
}

static tg_status export_with(tg_export_item second, Saved *saved)
{
    tg_problem problem = tg_problem_init(TG_F16, 1, 16, 16);
    tg_export_item items[] = {{.size = sizeof *items, .name = "up", .problem = &problem}, second};
    items[1].size = sizeof *items;
    tg_export_settings settings = {.size = sizeof settings, .prefix = "net", .save = save, .user = saved};
    return tg_export(items, COUNT_OF(items), NULL, &settings);
}

static void callers_name_their_functions(void **state)
{
    (void)state;
    tg_problem problem = tg_problem_init(TG_F16, 1, 16, 16);
    Saved saved = {0};
    assert_ok(export_with((tg_export_item){.name = "down", .problem = &problem}, &saved));
    assert_int_equal(saved.files, 3);
    assert_true(saved.declares_both);
}

static void a_bad_item_saves_nothing(void **state)
{
    (void)state;
    tg_problem problem = tg_problem_init(TG_F16, 1, 16, 16), empty = tg_problem_init(TG_F16, 1, 0, 16);
    const struct {
        tg_export_item item;
        const char *words;
    } cases[] = {
        {{.name = "up", .problem = &problem}, "net_up is taken"},
        {{.name = "up_args", .problem = &problem}, "net_up_args is taken"},
        {{.name = "open", .problem = &problem}, "net_open is taken"},
        {{.name = "f(void);", .problem = &problem}, "C identifier"},
        {{.problem = &problem}, "C identifier"},
        {{.name = "down"}, "either a problem or"},
        {{.name = "down", .problem = &problem, .reserved = 1}, "reserved"},
        {{.name = "down", .problem = &empty}, "empty result"},
        {{.name = "down", .tile = "nonsense", .file_name = "mine.tile"}, "mine.tile:1"},
    };
    Saved saved = {0};
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_fails(export_with(cases[i].item, &saved), TG_ERROR_INPUT, cases[i].words);
    assert_int_equal(saved.files, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(callers_name_their_functions),
                                       cmocka_unit_test(a_bad_item_saves_nothing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
