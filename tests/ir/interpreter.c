#include "interpreter.h"

#include <float.h>
#include <math.h>

#include "ir/fold.h"

static double flushed(double value)
{
    return fabs(value) < FLT_MIN ? copysign(0, value) : value;
}

static Constant approximate(const Interpreter *in, Op op, Constant x)
{
    x.real = flushed(x.real);
    Constant result;
    ir_compute(op, TG_F32, &x, &result);
    float value = (float)result.real;
    int skew = op == OP_FAST_RCP && x.real == 1 ? 0 : in->skew[op != OP_FAST_EXP2]; /* 1 / 1 is exact */
    for (int ulps = op == OP_FAST_EXP2 ? 2 : 1; skew && ulps && isnormal(value); ulps--)
        value = nextafterf(value, skew > 0 ? FLT_MAX : -FLT_MAX);
    return (Constant){.real = flushed(value)};
}

/* The OP_ELSE or OP_END that ends the block that `opener` starts. */
static Value end_of(const Module *module, Value opener)
{
    Value at = opener + 1;
    while (ir_node(module, at)->block == opener || ir_node(module, at)->block > opener ||
           ir_node(module, at)->op == OP_CONSTANT)
        at++;
    return at;
}

static void run(Interpreter *in, Value first, Value end)
{
    Constant *values = in->values;
    for (Value at = first; at < end; at++) {
        const Node *node = ir_node(in->module, at);
        Constant x[4] = {0};
        for (int i = 0; i < node->operand_count; i++)
            x[i] = values[node->operands[i]];
        tg_type type = node->operand_count
                           ? ir_node(in->module, node->operands[node->operand_count - 1])->type.element
                           : 0;
        if (node->op == OP_SCALAR) {
            values[at] = in->scalars[node->index];
        } else if (node->op == OP_VAR || node->op == OP_SNAPSHOT) {
            values[at] = x[0];
        } else if (node->op == OP_ASSIGN) {
            values[node->operands[0]] = x[1];
        } else if (node->op == OP_SKIP) {
            in->trace = (in->trace ^ (uint64_t)x[1].integer) * 0x100000001B3U + 1;
        } else if (node->op == OP_FOR) {
            Value stop = end_of(in->module, at);
            for (values[at] = x[0]; values[at].integer < x[1].integer; values[at].integer += x[2].integer)
                run(in, at + 1, stop);
            at = stop;
        } else if (node->op == OP_IF) {
            Value middle = end_of(in->module, at);
            Value stop = ir_node(in->module, middle)->op == OP_ELSE ? end_of(in->module, middle) : middle;
            run(in, (x[0].integer ? at : middle) + 1, x[0].integer ? middle : stop);
            at = stop;
        } else if (node->op == OP_CAST || node->op == OP_BITCAST) {
            values[at] = ir_convert(node->op, type, node->type.element, x[0]);
        } else if (node->op >= OP_FAST_EXP2 && node->op <= OP_FAST_RSQRT) {
            values[at] = approximate(in, node->op, x[0]);
        } else if (op_has(node->op, OP_ELEMENTWISE) && !ir_compute(node->op, type, x, &values[at])) {
            values[at].integer = 0;
        }
    }
}

void interpret(Interpreter *interpreter)
{
    const Module *module = interpreter->module;
    for (Value at = 1; at < module->node_count; at++)
        if (ir_node(module, at)->op == OP_CONSTANT)
            interpreter->values[at] = ir_node(module, at)->constant;
    interpreter->trace = 0;
    run(interpreter, 1, module->node_count);
}
