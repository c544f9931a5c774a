/* A bar for each row. Ratios are on a logarithmic axis from 1, so that twice and half are equally long. */
#include <math.h>

#include "tools/job.h"
#include "tools/results.h"

enum {
    WIDTH = 860,
    MARGIN = 16,
    PLOT_LEFT = 330,
    PLOT_RIGHT = 810,
    PLOT_TOP = 84,
    ROW_HEIGHT = 17,
    BAR_HEIGHT = 11
};

typedef struct Chart {
    const Results *results;
    Text svg;
    double least, greatest; /* of the axis */
    int bottom;
} Chart;

static void add_escaped(Text *svg, const char *string)
{
    for (; *string; string++) {
        const char *entity = *string == '<'   ? "&lt;"
                             : *string == '>' ? "&gt;"
                             : *string == '&' ? "&amp;"
                                              : NULL;
        text_append(svg, entity ? entity : string, entity ? strlen(entity) : 1);
    }
}

static void add_label(Chart *chart, const char *style, double x, int y, const char *string)
{
    text_format(&chart->svg, "<text class=\"%s\" x=\"%.1f\" y=\"%d\">", style, x, y);
    add_escaped(&chart->svg, string);
    text_add(&chart->svg, "</text>\n");
}

/* 0 if the row has none. */
static double figure_of(const Results *results, const Result *result)
{
    if (results->peer)
        return result_ratio(result);
    return result->us > 0 ? result_operations(result) / result->us / 1e6 : 0;
}

static double x_of(const Chart *chart, double figure)
{
    double share = chart->results->peer ? log(figure / chart->least) / log(chart->greatest / chart->least)
                                        : figure / chart->greatest;
    return PLOT_LEFT + share * (PLOT_RIGHT - PLOT_LEFT);
}

static bool starts_group(const Results *results, int i)
{
    const char *group = results->items[i].shape.group;
    return i == 0 ? *group != '\0' : strcmp(group, results->items[i - 1].shape.group) != 0;
}

static void measure(Chart *chart)
{
    const Results *results = chart->results;
    chart->least = 0.8;
    chart->greatest = results->peer ? 1.25 : 1e-6;
    chart->bottom = PLOT_TOP;
    for (int i = 0; i < results->count; i++) {
        double figure = figure_of(results, &results->items[i]);
        chart->least = figure > 0 ? fmin(chart->least, figure) : chart->least;
        chart->greatest = fmax(chart->greatest, figure);
        chart->bottom += ROW_HEIGHT * (1 + starts_group(results, i));
    }
}

static void add_tick(Chart *chart, const char *style, double figure)
{
    double x = x_of(chart, figure);
    text_format(&chart->svg, "<path class=\"%s\" d=\"M%.1f %dV%d\"/>\n", style, x, PLOT_TOP - 4,
                chart->bottom);
    add_label(chart, "tick", x, PLOT_TOP - 10, arena_format(chart->svg.arena, "%.3g", figure));
}

static void add_axis(Chart *chart)
{
    if (!chart->results->peer) {
        double step = pow(10, floor(log10(chart->greatest / 1.5)));
        step *= chart->greatest / step > 8 ? 2 : 1;
        for (int i = 0; i * step <= chart->greatest; i++)
            add_tick(chart, i ? "grid" : "base", i * step);
        return;
    }
    double step = chart->greatest / chart->least < 4 ? 1.25 : 2;
    for (int i = (int)ceil(log(chart->least) / log(step) - 1e-9); pow(step, i) <= chart->greatest; i++)
        add_tick(chart, i ? "grid" : "base", pow(step, i));
}

static void add_bar(Chart *chart, const Result *result, int y)
{
    Arena *arena = chart->svg.arena;
    bool ratios = chart->results->peer != NULL;
    double figure = figure_of(chart->results, result), base = x_of(chart, ratios);
    add_label(chart, "row", PLOT_LEFT - 12, y + BAR_HEIGHT - 1, problem_text(arena, &result->shape.problem));
    if (figure <= 0) {
        add_label(chart, "note", base + 5, y + BAR_HEIGHT - 1,
                  result->us > 0 ? "cuBLASLt has no kernel" : "failed");
        return;
    }
    double x = x_of(chart, figure);
    text_format(&chart->svg, "<rect class=\"%s\" x=\"%.1f\" y=\"%d\" width=\"%.1f\" height=\"%d\"/>\n",
                x < base ? "loss" : "win", fmin(x, base), y, fabs(x - base), BAR_HEIGHT);
    add_label(chart, "note", fmax(x, base) + 5, y + BAR_HEIGHT - 1,
              arena_format(arena, ratios ? "%.2f" : "%.4g", figure));
}

Text results_svg(Arena *arena, const Results *results)
{
    Chart chart = {.results = results, .svg = text_new(arena)};
    measure(&chart);
    text_format(&chart.svg,
                "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 %d %d\" width=\"%d\" role=\"img\" "
                "font-family=\"sans-serif\" font-size=\"12\" fill=\"#222\">\n"
                "<style>.title{font-size:17px;font-weight:bold}.group{font-weight:bold}.note{fill:#555}"
                ".row{text-anchor:end}.tick{text-anchor:middle;fill:#555}.grid{stroke:#ddd}.base{stroke:#222}"
                ".win{fill:#2a6fb0}.loss{fill:#d1702a}</style>\n"
                "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
                WIDTH, chart.bottom + MARGIN, WIDTH);
    add_label(&chart, "title", MARGIN, 28, arena_format(arena, "tilegen on the %s", results->gpu));
    add_label(&chart, "note", MARGIN, 48,
              results->peer
                  ? arena_format(arena, "Time of %s over ours: above 1, tilegen is faster", results->peer)
                  : "TFLOP/s");
    add_axis(&chart);
    for (int i = 0, y = PLOT_TOP; i < results->count; i++, y += ROW_HEIGHT) {
        if (starts_group(results, i)) {
            add_label(&chart, "group", MARGIN, y + BAR_HEIGHT, results->items[i].shape.group);
            y += ROW_HEIGHT;
        }
        add_bar(&chart, &results->items[i], y);
    }
    text_add(&chart.svg, "</svg>\n");
    return chart.svg;
}
