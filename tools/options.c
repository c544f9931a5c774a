#include "tools/options.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>

#include "base/names.h"
#include "base/text.h"
#include "tools/files.h"
#include "tools/shapes.h"

enum {
    KEY_BATCH = 0x100,
    KEY_DTYPE,
    KEY_OUT_DTYPE,
    KEY_STORED_DTYPE,
    KEY_C_DTYPE,
    KEY_TRANS_A,
    KEY_TRANS_B,
    KEY_TRANS_C,
    KEY_TRANS_D,
    KEY_ALPHA,
    KEY_BETA,
    KEY_EPILOGUE,
    KEY_ARG,
    KEY_GATED,
    KEY_FAST_ACCUM,
    KEY_BATCH_INVARIANT,
    KEY_CHUNK,
    KEY_TRUNC_BITS,
    KEY_TRUNCATE_FIRST,
    KEY_ACCUMULATE_FIRST,
    KEY_ACC_BITS,
    KEY_DL16,
    KEY_ARCH,
    KEY_BACKEND,
    KEY_LINE_INFO,
    KEY_RECIPE,
    KEY_TILE,
    KEY_WARPS,
    KEY_FRAG_DEPTH,
    KEY_STAGES,
    KEY_CLUSTER,
    KEY_SPLIT_K,
    KEY_TILE_GROUP,
    KEY_SWAP,
    KEY_PING_PONG,
    KEY_STREAM_K,
    KEY_DEPENDENT_LAUNCH,
    KEY_TUNING,
};

/* Far above what any card takes: the library names the real limits. */
enum { MAX_SETTING = 1 << 20 };

static const struct argp_option problem_flags[] = {
    {NULL, 0, NULL, 0, "The product, D = epilogue(alpha * op(A) * op(B) + beta * C):", 2},
    {NULL, 'm', "M", 0, "Rows of A and D", 2},
    {NULL, 'n', "N", 0, "Columns of B and D", 2},
    {NULL, 'k', "K", 0, "Columns of A and rows of B. A size that nothing gives is 4096", 2},
    {"batch", KEY_BATCH, "COUNT", 0, "Products in the batch", 2},
    {"dtype", KEY_DTYPE, "TYPE", 0, "Type to multiply in: " INPUT_TYPE_NAMES, 2},
    {"out-dtype", KEY_OUT_DTYPE, "TYPE", 0, "Type of D: one of those, or i32", 2},
    {"c-dtype", KEY_C_DTYPE, "TYPE", 0, "Type of C", 2},
    {"stored-dtype", KEY_STORED_DTYPE, "TYPE", 0, "f32 keeps A and B so in memory, for the kernel to round",
     2},
    {"trans-a", KEY_TRANS_A, NULL, 0, "A is stored K x M", 2},
    {"trans-b", KEY_TRANS_B, NULL, 0, "B is stored N x K", 2},
    {"trans-c", KEY_TRANS_C, NULL, 0, "C is stored N x M", 2},
    {"trans-d", KEY_TRANS_D, NULL, 0, "D is stored N x M", 2},
    {"alpha", KEY_ALPHA, "NUMBER", 0, "Default 1", 2},
    {"beta", KEY_BETA, "NUMBER", 0, "Default 1 when C is given, else 0", 2},
    {"epilogue", KEY_EPILOGUE, "EXPR", 0, "Such as 'gelu(acc + bias)'", 2},
    {"arg", KEY_ARG, "NAME=VALUE", 0,
     "An argument of the epilogue or the .tile kernel: a number, a .npy file, or random data as TYPE[SHAPE], "
     "such as f16[m,n]",
     2},
    {"gated", KEY_GATED, NULL, 0, "B holds two halves along N, which the epilogue sees as acc0 and acc1", 2},
    {"fast-accum", KEY_FAST_ACCUM, NULL, 0, "Leave fp8 sums in the tensor core's short accumulator", 2},
    {"batch-invariant", KEY_BATCH_INVARIANT, NULL, 0, "A row's bits depend neither on M nor on tuning", 2},
    {NULL, 0, NULL, 0, "Narrow accumulators (any of these flags turns them on):", 3},
    {"chunk", KEY_CHUNK, "LENGTH", 0, "K indices in a partial sum. Default 16, or 32 for 8-bit types", 3},
    {"trunc-bits", KEY_TRUNC_BITS, "BITS", 0, "Low bits to remove: 0 to 22, or to 31 for integers", 3},
    {"truncate-then-accumulate", KEY_TRUNCATE_FIRST, NULL, 0, "Narrow each partial sum (the default)", 3},
    {"accumulate-then-truncate", KEY_ACCUMULATE_FIRST, NULL, 0, "Narrow the running sum", 3},
    {"acc-bits", KEY_ACC_BITS, "BITS", 0, "Saturate integers to this width. Default 32", 3},
    {"dl16", KEY_DL16, NULL, 0, "Narrow floats to DLFloat16", 3},
    {0},
};

static const struct argp_option config_flags[] = {
    {NULL, 0, NULL, 0, "The config (whatever is left out is chosen):", 4},
    {"arch", KEY_ARCH, "sm_XX", 0, "Target. Default: the card's, or sm_90a with none", 4},
    {"backend", KEY_BACKEND, "ptx|cuda|llvm", 0, "Route to machine code. Default ptx", 4},
    {"line-info", KEY_LINE_INFO, NULL, 0, "Let profilers and sanitizers point at tile IR lines", 4},
    {"recipe", KEY_RECIPE, "simt|wmma|mma|wgmma", 0, "Kernel design", 4},
    {"tile", KEY_TILE, "MxNxK", 0, "One block's share of the product", 4},
    {"warps", KEY_WARPS, "RxC", 0, "Grid of warps over the tile", 4},
    {"frag-depth", KEY_FRAG_DEPTH, "N", 0, "K steps of fragments that a warp holds at once", 4},
    {"stages", KEY_STAGES, "N", 0, "Depth of the shared-memory pipeline", 4},
    {"cluster", KEY_CLUSTER, "MxN", 0, "Blocks that share their loads", 4},
    {"split-k", KEY_SPLIT_K, "N", 0, "Blocks that share one tile's K", 4},
    {"tile-group", KEY_TILE_GROUP, "N", 0, "Tile rows that are walked together, for reuse in L2", 4},
    {"swap", KEY_SWAP, "on|off", OPTION_ARG_OPTIONAL, "Give B the tensor core's first operand", 4},
    {"ping-pong", KEY_PING_PONG, "on|off", OPTION_ARG_OPTIONAL, "Warpgroups take whole tiles in turn", 4},
    {"stream-k", KEY_STREAM_K, "on|off", OPTION_ARG_OPTIONAL, "Share the last, partial wave of tiles along K",
     4},
    {"dependent-launch", KEY_DEPENDENT_LAUNCH, "on|off", OPTION_ARG_OPTIONAL,
     "Set up while the stream's previous kernel finishes. Default: only between a product's own kernels", 4},
    {"tuning", KEY_TUNING, "FILE", 0, "Configs that `tilegen tune' saved", 4},
    {"define", 'D', "NAME=VALUE", 0, "A compile-time parameter of the .tile file", 4},
    {0},
};

int64_t option_integer(struct argp_state *state, const char *flag, const char *text, int64_t least,
                       int64_t most)
{
    char *end;
    errno = 0;
    int64_t value = strtoll(text, &end, 10);
    if (end == text || *end || errno || value < least || value > most)
        argp_error(state, "%s takes a whole number from %" PRId64 " to %" PRId64 ", not '%s'", flag, least,
                   most, text);
    return value;
}

double option_real(struct argp_state *state, const char *flag, const char *text)
{
    const char *end;
    double value = parse_real(text, &end);
    if (end == text || *end || !isfinite(value))
        argp_error(state, "%s takes a finite number, such as 0.5, not '%s'", flag, text);
    return value;
}

int option_choice(struct argp_state *state, const char *flag, const char *text, const char *const *names,
                  int count)
{
    char list[128] = "";
    for (int i = 0; i < count; i++) {
        if (strcasecmp(text, names[i]) == 0)
            return i;
        const char *separator = i + 1 < count ? ", " : " or ";
        size_t length = strlen(list);
        snprintf(list + length, sizeof list - length, "%s%s", i ? separator : "", names[i]);
    }
    argp_error(state, "%s takes %s, not '%s'", flag, list, text);
    return 0;
}

void option_binding(struct argp_state *state, Arena *arena, const char *flag, const char *text,
                    Bindings *bindings)
{
    size_t length = strcspn(text, "=");
    if (length == 0 || !text[length] || !text[length + 1])
        argp_error(state, "%s takes NAME=VALUE, not '%s'", flag, text);
    tg_define binding = {arena_string(arena, text, length), text + length + 1};
    for (int i = 0; i < bindings->count; i++)
        if (strcmp(bindings->items[i].name, binding.name) == 0)
            argp_error(state, "%s gives %s twice: keep one", flag, binding.name);
    bindings->items =
        arena_grow(arena, bindings->items, bindings->count, &bindings->capacity, sizeof binding);
    bindings->items[bindings->count++] = binding;
}

void option_file(struct argp_state *state, Options *options, const char *path)
{
    if (options->file)
        argp_error(state, "expected one file, but got both '%s' and '%s'", options->file, path);
    options->file = path;
}

static tg_type option_type(struct argp_state *state, const char *flag, const char *text, tg_type last)
{
    tg_type type = type_from_name(text);
    if (type == TG_TYPE_DEFAULT || type > last)
        argp_error(state, "%s takes one of " INPUT_TYPE_NAMES "%s, not '%s'", flag,
                   last == TG_I32 ? " i32" : "", text);
    return type;
}

static int option_setting(struct argp_state *state, const char *flag, const char *text)
{
    if (strtol(text, NULL, 10) < 1)
        argp_error(state, "%s takes a whole number from 1 up, not '%s'; leave it out to have it chosen", flag,
                   text);
    return (int)option_integer(state, flag, text, 1, MAX_SETTING);
}

static tg_toggle option_toggle(struct argp_state *state, const char *flag, const char *text)
{
    static const char *const names[] = {[TG_AUTO] = "auto", [TG_ON] = "on", [TG_OFF] = "off"};
    return text ? (tg_toggle)option_choice(state, flag, text, names, COUNT_OF(names)) : TG_ON;
}

/* Such as 128x256x64. `extents` ends with NULL. */
static void option_extents(struct argp_state *state, const char *flag, const char *text, const char *example,
                           int *const *extents)
{
    for (const char *next = text; *extents; extents++) {
        char *end;
        long value = strtol(next, &end, 10);
        if (value < 1 || value > MAX_SETTING || (extents[1] ? *end != 'x' && *end != 'X' : *end != '\0'))
            argp_error(state, "%s takes positive sizes in the form %s, not '%s'", flag, example, text);
        **extents = (int)value;
        next = end + 1;
    }
}

/* The flag as users spell it, or NULL if the key is not in the table. */
static const char *flag_name(Arena *arena, const struct argp_option *flag, int key)
{
    for (; flag->doc; flag++)
        if (key != 0 && flag->key == key)
            return key <= CHAR_MAX ? arena_format(arena, "-%c", key)
                                   : arena_format(arena, "--%s", flag->name);
    return NULL;
}

static void parse_narrowing(int key, const char *flag, const char *text, struct argp_state *state)
{
    tg_problem *problem = &((Options *)state->input)->problem;
    if (key == KEY_CHUNK) {
        problem->chunk = option_setting(state, flag, text);
    } else if (key == KEY_TRUNC_BITS) {
        problem->trunc_bits = (int)option_integer(state, flag, text, 0, 31);
    } else if (key == KEY_ACC_BITS) {
        problem->acc_bits = (int)option_integer(state, flag, text, 1, 32);
    } else if (key == KEY_DL16) {
        problem->dl16 = 1;
    } else {
        tg_narrowing order =
            key == KEY_TRUNCATE_FIRST ? TG_TRUNCATE_THEN_ACCUMULATE : TG_ACCUMULATE_THEN_TRUNCATE;
        if (problem->narrowing != TG_NARROW_OFF && problem->narrowing != order)
            argp_error(state, "give --truncate-then-accumulate or --accumulate-then-truncate, not both");
        problem->narrowing = order;
    }
    ((Options *)state->input)->narrows = true;
}

static error_t parse_problem(int key, char *text, struct argp_state *state)
{
    Options *options = state->input;
    tg_problem *problem = &options->problem;
    if (key == ARGP_KEY_END && options->narrows && problem->narrowing == TG_NARROW_OFF)
        problem->narrowing = TG_TRUNCATE_THEN_ACCUMULATE;
    const char *flag = flag_name(options->arena, problem_flags, key);
    if (!flag)
        return ARGP_ERR_UNKNOWN;
    if (key != KEY_ARG)
        options->product_flag = flag;
    switch (key) {
    case 'm':
        problem->m = option_integer(state, flag, text, 0, MAX_EXTENT);
        break;
    case 'n':
        problem->n = option_integer(state, flag, text, 0, MAX_EXTENT);
        break;
    case 'k':
        problem->k = option_integer(state, flag, text, 0, MAX_EXTENT);
        break;
    case KEY_BATCH:
        problem->batch = option_integer(state, flag, text, 0, MAX_EXTENT);
        break;
    case KEY_DTYPE:
        problem->dtype = option_type(state, flag, text, TG_I8);
        break;
    case KEY_STORED_DTYPE:
        problem->stored_dtype = option_type(state, flag, text, TG_I8);
        break;
    case KEY_OUT_DTYPE:
        problem->out_dtype = option_type(state, flag, text, TG_I32);
        break;
    case KEY_C_DTYPE:
        problem->c_dtype = option_type(state, flag, text, TG_I32);
        break;
    case KEY_TRANS_A:
        problem->trans_a = 1;
        break;
    case KEY_TRANS_B:
        problem->trans_b = 1;
        break;
    case KEY_TRANS_C:
        problem->trans_c = 1;
        break;
    case KEY_TRANS_D:
        problem->trans_d = 1;
        break;
    case KEY_ALPHA:
        problem->alpha = option_real(state, flag, text);
        break;
    case KEY_BETA:
        problem->beta = option_real(state, flag, text);
        options->beta_given = true;
        break;
    case KEY_EPILOGUE:
        problem->epilogue = text;
        break;
    case KEY_ARG:
        option_binding(state, options->arena, flag, text, &options->args);
        break;
    case KEY_GATED:
        problem->gated = 1;
        break;
    case KEY_FAST_ACCUM:
        problem->fast_accum = 1;
        break;
    case KEY_BATCH_INVARIANT:
        problem->batch_invariant = 1;
        break;
    default:
        parse_narrowing(key, flag, text, state);
    }
    return 0;
}

static error_t parse_config(int key, char *text, struct argp_state *state)
{
    Options *options = state->input;
    tg_config *config = &options->config;
    const char *flag = flag_name(options->arena, config_flags, key);
    if (!flag)
        return ARGP_ERR_UNKNOWN;
    if (key >= KEY_RECIPE && key != KEY_DEPENDENT_LAUNCH)
        options->product_flag = flag;
    switch (key) {
    case KEY_ARCH:
        config->arch = text;
        break;
    case KEY_BACKEND:
        config->backend =
            (tg_backend)option_choice(state, flag, text, backend_names, COUNT_OF(backend_names));
        break;
    case KEY_LINE_INFO:
        config->line_info = 1;
        break;
    case KEY_RECIPE:
        config->recipe = (tg_recipe)option_choice(state, flag, text, recipe_names, COUNT_OF(recipe_names));
        break;
    case KEY_TILE:
        option_extents(state, flag, text, "128x256x64",
                       (int *[]){&config->tile_m, &config->tile_n, &config->tile_k, NULL});
        break;
    case KEY_WARPS:
        option_extents(state, flag, text, "2x4", (int *[]){&config->warps_m, &config->warps_n, NULL});
        break;
    case KEY_CLUSTER:
        option_extents(state, flag, text, "2x1", (int *[]){&config->cluster_m, &config->cluster_n, NULL});
        break;
    case KEY_FRAG_DEPTH:
        config->frag_depth = option_setting(state, flag, text);
        break;
    case KEY_STAGES:
        config->stages = option_setting(state, flag, text);
        break;
    case KEY_SPLIT_K:
        config->split_k = option_setting(state, flag, text);
        break;
    case KEY_TILE_GROUP:
        config->tile_group = option_setting(state, flag, text);
        break;
    case KEY_SWAP:
        config->swap = option_toggle(state, flag, text);
        break;
    case KEY_PING_PONG:
        config->ping_pong = option_toggle(state, flag, text);
        break;
    case KEY_STREAM_K:
        config->stream_k = option_toggle(state, flag, text);
        break;
    case KEY_DEPENDENT_LAUNCH:
        config->dependent_launch = option_toggle(state, flag, text);
        break;
    case KEY_TUNING:
        config->tuning = text;
        break;
    default:
        option_binding(state, options->arena, flag, text, &options->defines);
    }
    return 0;
}

const struct argp problem_argp = {.options = problem_flags, .parser = parse_problem};
const struct argp config_argp = {.options = config_flags, .parser = parse_config};
const struct argp_child options_children[] = {{.argp = &problem_argp}, {.argp = &config_argp}, {0}};

void options_connect(struct argp_state *state, Options *options)
{
    state->child_inputs[0] = state->child_inputs[1] = options;
}

Options options_new(Cli *cli)
{
    Options options = {.arena = cli->arena, .config = tg_config_init()};
    options.problem = tg_problem_init(TG_TYPE_DEFAULT, NOT_GIVEN, NOT_GIVEN, NOT_GIVEN);
    options.problem.batch = NOT_GIVEN;
    return options;
}

static bool mentions(const char *expression, const char *name)
{
    size_t length = strlen(name);
    for (const char *at = expression; at && (at = strstr(at, name)); at++) {
        bool joined_before = at > expression && (isalnum((unsigned char)at[-1]) || at[-1] == '_');
        if (!joined_before && !isalnum((unsigned char)at[length]) && at[length] != '_')
            return true;
    }
    return false;
}

void options_check(Cli *cli, const Options *options)
{
    const char *product_flag = options->shapes ? "--shapes" : options->product_flag;
    if (options->file && product_flag)
        arena_fail(cli->arena, TG_ERROR_INPUT,
                   "%s is for a product, but %s is read as a kernel of its own: leave out one of them. A "
                   "kernel's parameters are set with -D NAME=VALUE",
                   product_flag, options->file);
    if (!options->file && options->defines.count)
        arena_fail(cli->arena, TG_ERROR_INPUT, "-D %s is for a .tile file, and none was given",
                   options->defines.items[0].name);
    for (int i = 0; !options->file && i < options->args.count; i++) {
        const char *name = options->args.items[i].name;
        if (!mentions(options->problem.epilogue, name))
            arena_fail(cli->arena, TG_ERROR_INPUT,
                       "nothing uses --arg %s: name it in an epilogue, such as --epilogue 'acc + %s'", name,
                       name);
    }
    if (options->config.tuning)
        input_open(cli, options->config.tuning);
}
