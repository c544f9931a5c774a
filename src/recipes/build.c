/* From a strategy to the tile IR of each of its kernels. */
#include "ir/syntax.h"
#include "recipes/recipe.h"

static const Epilogue *parse_epilogue(Arena *arena, const Request *request)
{
    const Product *product = &request->product;
    const char *names[2 + PRODUCT_MAX_ARGS] = {product->gated ? "acc0" : "acc", "acc1"};
    int halves = 1 + product->gated;
    for (int i = 0; i < product->arg_count; i++)
        names[halves + i] = request->arg_names[i];
    return request->epilogue ? epilogue_parse(arena, request->epilogue, names, halves + product->arg_count)
                             : NULL;
}

static const char *kernel_name(Arena *arena, const Product *product, const tg_config *c, Step step)
{
    const char *type = type_name(product->dtype);
    if (step == STEP_PRODUCT)
        return arena_format(arena, "%s_%s_%c%c_%dx%dx%d", recipe_names[c->recipe], type,
                            "nt"[product->transposed[MATRIX_A]], "nt"[product->transposed[MATRIX_B]],
                            c -> tile_m, c -> tile_n, c -> tile_k);
    return arena_format(arena, "%s_%s",
                        step == STEP_FINISH     ? "finish"
                        : step == STEP_REPACK_A ? "repack_a"
                                                : "repack_b",
                        type);
}

static const char *describe(Arena *arena, const Request *request, const Strategy *strategy, Step step)
{
    if (step == STEP_REPACK_A || step == STEP_REPACK_B)
        return "Copies an operand into aligned rows along K, as TMA and wgmma need it.";
    const Product *product = &request->product;
    Text text = text_new(arena);
    text_format(&text, "%s to %s: D = %s%s%s", type_name(product->dtype), type_name(product->out_dtype),
                product->scaled ? "alpha " : "", product->empty_sum ? "0" : "A B",
                product->adds_c ? " + beta C" : "");
    if (request->epilogue) {
        text_add(&text, ", then ");
        for (const char *at = request->epilogue; *at; at++)
            text_append(&text, *at >= ' ' && *at <= '~' ? at : " ", 1);
    }
    if (step == STEP_PRODUCT)
        text_format(&text, "\n%s", strategy->summary);
    return text.data;
}

Module *strategy_build(Arena *arena, const Request *request, const Strategy *strategy, int index)
{
    Step step = strategy->steps[index];
    Schedule schedule = {.config = strategy->config};
    Refusal refusal = {.arena = arena};
    if (!request->product.empty_sum && !schedule_resolve(request, &strategy->config, &schedule, &refusal))
        arena_fail(arena, TG_ERROR_INPUT, "%s", refusal.message);
    Recipe r = {.b = ir_begin(arena, kernel_name(arena, &request->product, &schedule.config, step)),
                .request = request,
                .product = &request->product,
                .schedule = &schedule,
                .config = &schedule.config,
                .epilogue = parse_epilogue(arena, request),
                .one_band = strategy->one_band,
                .held_slices = strategy->held_slices};
    Module *module = r.b->module;
    module->description = describe(arena, request, strategy, step);
    module->dependent_launch =
        schedule.config.dependent_launch == TG_ON || (strategy->finish_overlaps && step == STEP_FINISH);
    module->followed = strategy->finish_overlaps && step == STEP_PRODUCT;
    declare_parameters(&r, strategy, step);
    if (step == STEP_PRODUCT)
        (schedule.config.recipe == TG_RECIPE_WGMMA ? build_wgmma : build_lockstep)(&r);
    else if (step == STEP_FINISH)
        (schedule.wave ? build_stream_finish : build_finish)(&r);
    else
        build_repack(&r, step == STEP_REPACK_A ? MATRIX_A : MATRIX_B);
    /* What is compiled is the text that users see, which also gives every op its line. */
    return ir_parse(arena, ir_print(arena, module).data, arena_format(arena, "%s.tile", module->name), NULL,
                    0);
}
