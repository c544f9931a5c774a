/* The matrices of a complete problem that is dense, apart from inputs that the whole batch shares. */
#ifndef TOOLS_OPERANDS_H
#define TOOLS_OPERANDS_H

#include "tools/tensor.h"

typedef enum Operand { OPERAND_A, OPERAND_B, OPERAND_C, OPERAND_D, OPERAND_COUNT } Operand;

/* Columns of D. */
int64_t output_width(const tg_problem *problem);

/* Of rank 3, as it is stored. Its data is the problem's pointer, and may be NULL. */
Tensor operand_tensor(const tg_problem *problem, Operand which);

/* `row` and `column` are those of the product, whatever way the operand is stored. */
double operand_element(const tg_problem *problem, Operand which, int64_t batch, int64_t row, int64_t column);

void operands_point_at(tg_problem *problem, void *const addresses[OPERAND_COUNT]);

/* Gives the problem host memory for each matrix that it needs and lacks: normal random inputs, and a D full
 * of POISON. */
void operands_fill(Arena *arena, tg_problem *problem);

/* The byte that an output holds until it is written. In every float type it makes a NaN. */
enum { POISON = 0xFF };

#endif
