#include "tools/results.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "tools/job.h"

enum { MAX_GROUP_WIDTH = 32 };

double result_operations(const Result *result)
{
    const tg_problem *problem = &result->shape.problem;
    return 2.0 * (double)problem->m * (double)problem->n * (double)problem->k * (double)problem->batch;
}

double result_ratio(const Result *result)
{
    return result->us > 0 ? result->peer_us / result->us : 0;
}

/* ---- The table ---- */

static int group_width(const Results *results)
{
    int width = (int)strlen("group");
    for (int i = 0; i < results->count && width < MAX_GROUP_WIDTH; i++)
        width = max_int(width, (int)strnlen(results->items[i].shape.group, MAX_GROUP_WIDTH));
    return width;
}

static void print_cell(int width, int decimals, double value)
{
    if (value > 0)
        printf(" %*.*f", width, decimals, value);
    else
        printf(" %*s", width, "-");
}

void table_print_head(const Results *results)
{
    printf("%s%s%s\n\n", results->gpu, results->peer ? ", against " : "", results->peer ? results->peer : "");
    printf("%-*s  %-36s %10s %8s %10s", group_width(results), "group", "product", "us", "TFLOP/s",
           "roofline %");
    if (results->peer)
        printf(" %11s %6s", "cuBLASLt us", "ratio");
    putchar('\n');
}

void table_print_row(Arena *arena, const Results *results, const Result *result)
{
    printf("%-*s  %-36s", group_width(results), result->shape.group,
           problem_text(arena, &result->shape.problem));
    if (result->us > 0) {
        print_cell(10, 2, result->us);
        print_cell(8, 1, result_operations(result) / result->us / 1e6);
        print_cell(10, 0, 100 * result->roofline_us / result->us);
        if (results->peer) {
            print_cell(11, 2, result->peer_us);
            print_cell(6, 3, result_ratio(result));
        }
    } else {
        printf(" %10s", "FAILED");
    }
    putchar('\n');
    fflush(stdout);
}

/* Of the rows of one group, or of all if `group` is NULL. */
static void print_mean(const Results *results, const char *group)
{
    double logarithms = 0, worst = INFINITY;
    int rows = 0, counted = 0, losses = 0;
    for (const Result *result = results->items; result < results->items + results->count; result++) {
        if (group && strcmp(result->shape.group, group) != 0)
            continue;
        rows++;
        double ratio = result_ratio(result);
        if (ratio > 0) {
            counted++;
            losses += ratio < 1;
            logarithms += log(ratio);
            worst = fmin(worst, ratio);
        }
    }
    printf("%-*s  %5d of %-5d", group_width(results), group ? group : "all", counted, rows);
    print_cell(14, 3, counted ? exp(logarithms / counted) : 0);
    print_cell(7, 3, counted ? worst : 0);
    printf(" %7d\n", losses);
}

void table_print_means(const Results *results)
{
    if (!results->peer || results->count < 2)
        return;
    printf("\n%-*s  %14s %14s %7s %7s\n", group_width(results), "group", "rows compared", "geometric mean",
           "worst", "losses");
    for (int i = 0; i < results->count; i++) {
        const char *group = results->items[i].shape.group;
        int first = 0;
        while (strcmp(results->items[first].shape.group, group) != 0)
            first++;
        if (first == i && *group)
            print_mean(results, group);
    }
    print_mean(results, NULL);
}

/* ---- CSV ---- */

static void add_csv_text(Text *csv, const char *cell)
{
    bool quoted = strpbrk(cell, ",;\"#") != NULL;
    text_add(csv, quoted ? "\"" : "");
    for (; *cell; cell++)
        text_append(csv, *cell == '"' ? "\"\"" : cell, *cell == '"' ? 2 : 1);
    text_add(csv, quoted ? "\"" : "");
}

Text results_csv(Arena *arena, const Results *results)
{
    bool has_out_dtype = false;
    for (int i = 0; i < results->count; i++) {
        const tg_problem *problem = &results->items[i].shape.problem;
        has_out_dtype |= problem->out_dtype != type_default_output(problem->dtype);
    }
    Text csv = text_new(arena);
    text_format(&csv, "group,m,n,k,batch,dtype,layout,%stilegen_us,cublaslt_us,ratio\n",
                has_out_dtype ? "out_dtype," : "");
    for (const Result *result = results->items; result < results->items + results->count; result++) {
        const tg_problem *problem = &result->shape.problem;
        add_csv_text(&csv, result->shape.group);
        text_format(&csv, ",%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64 ",%s,%s", problem->m, problem->n,
                    problem->k, problem->batch, type_name(problem->dtype), layout_name(problem));
        if (has_out_dtype)
            text_format(&csv, ",%s", type_name(problem->out_dtype));
        const double figures[] = {result->us, result->peer_us, result_ratio(result)};
        for (int i = 0; i < COUNT_OF(figures); i++)
            text_add(&csv, figures[i] > 0 ? arena_format(arena, ",%.3f", figures[i]) : ",");
        text_add(&csv, "\n");
    }
    return csv;
}
