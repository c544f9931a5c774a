/* Whatever list the reader accepts must come back the same from the CSV that `bench` writes of it. */
#include <stdlib.h>

#include "fuzz.h"
#include "tools/job.h"
#include "tools/results.h"

typedef struct Parse {
    const char *text;
    ShapeList list;
} Parse;

static void parse(Arena *arena, void *context)
{
    Parse *job = context;
    tg_problem base = tg_problem_init(TG_TYPE_DEFAULT, NOT_GIVEN, NOT_GIVEN, NOT_GIVEN);
    base.batch = NOT_GIVEN;
    job->list = shapes_parse(arena, "list.csv", job->text, &base);
    for (int i = 0; i < job->list.count; i++)
        job_complete(&job->list.items[i].problem);
}

static void round_trip(Arena *arena, void *text)
{
    Parse first = {.text = text};
    parse(arena, &first);
    Results results = {.items = ARENA_NEW(arena, Result, first.list.count), .count = first.list.count};
    for (int i = 0; i < results.count; i++)
        results.items[i] = (Result){.shape = first.list.items[i], .us = 1};
    Parse second = {.text = results_csv(arena, &results).data};
    if (arena_run(arena, parse, &second) != TG_OK || second.list.count != results.count)
        abort();
    for (int i = 0; i < results.count; i++) {
        const Shape *before = &first.list.items[i], *after = &second.list.items[i];
        if (strcmp(before->group, after->group) != 0 ||
            before->problem.out_dtype != after->problem.out_dtype ||
            strcmp(problem_text(arena, &before->problem), problem_text(arena, &after->problem)) != 0)
            abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    Arena arena = {0};
    tg_status status = arena_run(&arena, round_trip, text);
    if (status != TG_OK && status != TG_ERROR_INPUT)
        abort();
    arena_free(&arena);
    free(text);
    return 0;
}
