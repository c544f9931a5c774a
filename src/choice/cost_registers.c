/* How many registers a kernel will take, guessed before it is compiled. */
#include "choice/model.h"

/* Beside the sums, for a slice's inputs and addresses. */
static double finishing_registers(const Model *model)
{
    const Schedule *s = model->s;
    const Product *product = model->product;
    int band = model->c->tile_m / model->c->split_k;
    if (s->reduction == REDUCE_IN_CLUSTER && band > 16 && band % 8)
        return INFINITY; /* such a band does not spread over the threads, so each holds much of it */
    const char *epilogue = model->request->epilogue;
    int functions = 0; /* and divisions, as a rough length of the expression */
    for (const char *at = epilogue; at && *at; at++)
        functions += *at == '(' || *at == '/';
    if (functions > 4 || (epilogue && type_bytes(product->out_dtype) == 1))
        return 96;
    if (functions > 1 || s->exit != EXIT_TMA || product->adds_c ||
        (epilogue && type_bytes(product->out_dtype) != 2))
        return 72;
    double registers = epilogue ? LOOP_REGISTERS : 0;
    for (const ArgFacts *arg = product->args; arg < product->args + product->arg_count; arg++)
        registers +=
            arg->by_column ? (arg->by_row || arg->strided ? 32 : 4 * type_bytes(arg->type)) : 4 * arg->by_row;
    return fmin(registers, 72);
}

static double wgmma_registers(const Model *model)
{
    const Schedule *s = model->s;
    double fragments = s->first_in_registers ? 16 + s->fragment_registers : 0;
    return fmax(32 + s->accumulator_registers + fragments + (model->product->narrowing ? 24 : 0) +
                    (s->wave ? 8 : 0),
                finishing_registers(model) + (s->accumulator_registers >> s->has_partial_sum));
}

static double lockstep_registers(const Model *model)
{
    const tg_config *c = model->c;
    const Schedule *s = model->s;
    double rows = (double)c->tile_m / c->warps_m, columns = (double)c->tile_n / c->warps_n;
    double fragments = c->recipe == TG_RECIPE_SIMT ? (rows / 4 + columns / 8) * fmax(model->size / 4, 1)
                                                   : (rows + columns) * s->step * model->size / 128;
    double registers = 32 + s->accumulator_registers + (c->split_k > 1 ? 16 : 0);
    for (Matrix matrix = MATRIX_A; matrix <= MATRIX_B; matrix++) {
        const SharedTile *tile = &s->operands[matrix];
        double copies = tile->rows * tile->columns * model->size / s->copy_bytes[matrix] / s->threads;
        registers +=
            copies * (s->copies_in_background[matrix] ? 1.1 : 1 + fmax(s->copy_bytes[matrix] / 4.0, 1));
        if (c->recipe == TG_RECIPE_MMA && model->size == 1 && tile->transposed == (matrix == MATRIX_A))
            registers += 2 * fragments;
    }
    registers +=
        fragments * (c->frag_depth + (model->product->dtype == TG_TF32) + 2 * model_emulates_fp8(model));
    return fmax(registers,
                model->request->epilogue && model->size == 8 ? 128.0 + s->accumulator_registers : 0);
}

bool model_spills(const Model *model)
{
    return (model->wgmma ? wgmma_registers(model) : lockstep_registers(model)) > model->s->most_registers;
}

double model_blocks_per_sm(const Model *model)
{
    const Target *target = model->request->card.target;
    int threads = model->s->threads;
    if (model->wgmma && threads > 256)
        return 1;
    double registers = model->wgmma ? wgmma_registers(model) : lockstep_registers(model) + 24;
    double by_registers = floor(65536 / (fmin(registers, 255) * threads));
    double by_memory = floor((double)target->shared_bytes_per_sm / (double)(model->s->shared_bytes + 1024));
    return fmax(
        fmin(fmin(by_registers, by_memory), fmin(floor((double)target->threads_per_sm / threads), 16)), 1);
}
