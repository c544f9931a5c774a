#include "tools/operands.h"

typedef struct Storage {
    const void *data;
    tg_type type;
    int64_t rows, columns;
    bool transposed, repeated;
} Storage;

int64_t output_width(const tg_problem *problem)
{
    return problem->gated ? problem->n / 2 : problem->n;
}

static Storage storage_of(const tg_problem *p, Operand which)
{
    switch (which) {
    case OPERAND_A:
        return (Storage){p->a, p->stored_dtype, p->m, p->k, p->trans_a, p->stride_a == 0};
    case OPERAND_B:
        return (Storage){p->b, p->stored_dtype, p->k, p->n, p->trans_b, p->stride_b == 0};
    case OPERAND_C:
        return (Storage){p->c, p->c_dtype, p->m, p->n, p->trans_c, p->stride_c == 0};
    default:
        return (Storage){p->d, p->out_dtype, p->m, output_width(p), p->trans_d, false};
    }
}

Tensor operand_tensor(const tg_problem *problem, Operand which)
{
    Storage storage = storage_of(problem, which);
    Tensor tensor = {.type = storage.type, .rank = 3, .data = (void *)storage.data};
    tensor.shape[0] = storage.repeated ? 1 : problem->batch;
    tensor.shape[1 + storage.transposed] = storage.rows;
    tensor.shape[2 - storage.transposed] = storage.columns;
    return tensor;
}

double operand_element(const tg_problem *problem, Operand which, int64_t batch, int64_t row, int64_t column)
{
    Storage storage = storage_of(problem, which);
    int64_t first = storage.repeated ? 0 : batch * storage.rows * storage.columns;
    int64_t index = storage.transposed ? column * storage.rows + row : row * storage.columns + column;
    return element_load(storage.type, storage.data, first + index);
}

void operands_point_at(tg_problem *problem, void *const addresses[OPERAND_COUNT])
{
    problem->a = addresses[OPERAND_A];
    problem->b = addresses[OPERAND_B];
    problem->c = addresses[OPERAND_C];
    problem->d = addresses[OPERAND_D];
}

void operands_fill(Arena *arena, tg_problem *problem)
{
    void *addresses[OPERAND_COUNT];
    for (Operand which = 0; which < OPERAND_COUNT; which++) {
        Tensor tensor = operand_tensor(problem, which);
        if (!tensor.data && (which != OPERAND_C || problem->beta != 0)) {
            tensor = tensor_new(arena, tensor.type, tensor.rank, tensor.shape);
            if (which == OPERAND_D)
                memset(tensor.data, POISON, tensor_bytes(&tensor));
            else
                tensor_randomize(&tensor, which);
        }
        addresses[which] = tensor.data;
    }
    operands_point_at(problem, addresses);
}
