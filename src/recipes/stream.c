/* Stream-K. Whole waves of tiles run as usual. The steps of the tiles that are left over are laid end to end
 * and shared evenly by one wave of programs, so each has a piece of at most two tiles. They leave their sums
 * in the workspace and a second kernel adds them, so no block ever waits for another. */
#include "recipes/recipe.h"

enum { FINISH_WARPS = 4, FINISH_ELEMENTS = 512 };

static void share_out(Recipe *r)
{
    Builder *b = r->b;
    Value wave = ir_int(b, r->schedule->wave);
    r->tail_tiles = ir_name(b, IR(b, OP_REM, r->work_count, wave), "tail_tiles");
    r->whole_tiles = ir_name(b, IR(b, OP_SUB, r->work_count, r->tail_tiles), "whole_tiles");
    r->tail_steps = ir_name(b, IR(b, OP_MUL, r->tail_tiles, count_steps(r)), "tail_steps");
    r->share = ir_name(b, ir_ceil_div(b, r->tail_steps, wave), "share");
}

void count_stream_work(Recipe *r)
{
    share_out(r);
    r->work_count = ir_name(r->b, ir_add_int(r->b, r->whole_tiles, 2 * r->schedule->wave), "pieces");
}

Work find_stream_work(Recipe *r, Value index)
{
    Builder *b = r->b;
    Value steps = count_steps(r), wave = ir_int(b, r->schedule->wave), zero = ir_int(b, 0);
    Value piece = ir_name(b, IR(b, OP_SUB, index, r->whole_tiles), "piece");
    Value is_whole = ir_name(b, IR(b, OP_LT, piece, zero), "is_whole");
    Value start = ir_name(b, IR(b, OP_MUL, IR(b, OP_REM, piece, wave), r->share), "start");
    Value end = ir_name(b, IR(b, OP_MIN, IR(b, OP_ADD, start, r->share), r->tail_steps), "end");
    Value tail_tile = IR(b, OP_DIV, start, steps);
    tail_tile = ir_name(b, IR(b, OP_ADD, tail_tile, IR(b, OP_DIV, piece, wave)), "tail_tile");
    Value before = ir_name(b, IR(b, OP_MUL, tail_tile, steps), "steps_before");
    Value first = IR(b, OP_MAX, IR(b, OP_SUB, start, before), zero);
    Value last = IR(b, OP_MAX, IR(b, OP_MIN, IR(b, OP_SUB, end, before), steps), first);
    Value tile = IR(b, OP_SELECT, is_whole, index, IR(b, OP_ADD, r->whole_tiles, tail_tile));
    Work work = find_work(r, ir_name(b, tile, "tile"), 1);
    work.part = piece;
    work.first_step = ir_name(b, IR(b, OP_SELECT, is_whole, zero, first), "first_step");
    work.end_step = ir_name(b, IR(b, OP_SELECT, is_whole, steps, last), "end_step");
    return work;
}

/* The workspace has a whole tile for each piece and each block of a cluster. */
static Value plane_of(Recipe *r, Value piece, Value rank)
{
    return IR(r->b, OP_ADD, ir_mul_int(r->b, piece, r->config->cluster_m * r->config->cluster_n), rank);
}

void write_stream_tile(Recipe *r, Value total, const Work *work, Value team)
{
    Builder *b = r->b;
    const tg_config *c = r->config;
    Value zero = ir_int(b, 0);
    IR(b, OP_IF, IR(b, OP_LT, work->part, zero));
    write_tile(r, total, work, team);
    IR0(b, OP_ELSE);
    IR(b, OP_IF, IR(b, OP_LT, work->first_step, work->end_step));
    Value rank = ir_mul_int(b, IR0(b, OP_CLUSTER_COLUMN), c->cluster_m);
    Value plane = plane_of(r, work->part, IR(b, OP_ADD, rank, IR0(b, OP_CLUSTER_ROW)));
    Value view = matrix_tile(r, r->partials, false, plane, zero, zero, c->tile_m, c->tile_n);
    IR(b, OP_STORE, view, oriented(r, total, r->schedule->swapped));
    IR0(b, OP_END);
    IR0(b, OP_END);
}

void build_stream_finish(Recipe *r)
{
    Builder *b = r->b;
    const tg_config *c = r->config;
    int width = r->schedule->width, columns = power_of_two_factor(width, 64);
    int rows = power_of_two_factor(c->tile_m, FINISH_ELEMENTS / columns),
        blocks = c->cluster_m * c->cluster_n;
    b->module->warps = FINISH_WARPS;
    count_work(r, 1);
    share_out(r);
    b->module->grid = ir_mul_int(b, r->tail_tiles, blocks * (c->tile_m / rows) * (width / columns));

    Value index = IR0(b, OP_PROGRAM_INDEX), steps = count_steps(r);
    Value left =
        ir_name(b, ir_mul_int(b, take_digit(b, &index, ir_int(b, width / columns)), columns), "left");
    Value top = ir_name(b, ir_mul_int(b, take_digit(b, &index, ir_int(b, c->tile_m / rows)), rows), "top");
    Value rank = ir_name(b, take_digit(b, &index, ir_int(b, blocks)), "rank"), in_cluster[2] = {0, rank};
    in_cluster[AXIS_ROW] = take_digit(b, &in_cluster[AXIS_COLUMN], ir_int(b, c->cluster_m));
    Work work = place_tile(r, IR(b, OP_ADD, r->whole_tiles, index), 1, in_cluster);

    Value layout = rows_layout(r, rows, columns, false, 4), sums[2] = {0};
    Value zeros = zero_sums(r, layout);
    for (int half = 0; half <= r->product->gated; half++)
        sums[half] = ir_name(b, IR(b, OP_VAR, zeros), "sums");
    Value before = ir_name(b, IR(b, OP_MUL, index, steps), "steps_before");
    Value first = IR(b, OP_DIV, before, r->share),
          end = ir_ceil_div(b, IR(b, OP_ADD, before, steps), r->share);
    b->note =
        "In ascending k, so that results repeat. A program that began in the tile before has it second.";
    Value program = ir_name(b, IR(b, OP_FOR, first, end, ir_int(b, 1)), "program");
    Value is_second = IR(b, OP_LT, IR(b, OP_MUL, program, r->share), before);
    Value piece = IR(b, OP_SELECT, is_second, ir_add_int(b, program, r->schedule->wave), program);
    Value plane = ir_name(b, plane_of(r, piece, rank), "plane");
    for (int half = 0; half <= r->product->gated; half++) {
        Value view =
            matrix_tile(r, r->partials, false, plane, top, ir_add_int(b, left, half * width), rows, columns);
        IR(b, OP_ASSIGN, sums[half], IR(b, OP_ADD, sums[half], IR(b, OP_LOAD, view, layout)));
    }
    IR0(b, OP_END);
    Value row = IR(b, OP_ADD, work.row, top);
    finish_and_store(r, sums, work.matrix, row, IR(b, OP_ADD, work.column, left));
}
