/* The target's instructions, and the thread-level IR that holds them.
 *
 * At thread level every value is a scalar bool, i32, i64, f32 or f64, and these ops remain:
 *   - OP_SCALAR: parameter `index` of the signature's slots, or the address of shared memory. A pointer or a
 *     tensor map's generic address is an i64. It is visible everywhere, wherever it stands in the list.
 *   - constants, var, assign, snapshot, for, if, else, end
 *   - add, sub, mul, div, rem, neg, abs, and, or, xor, not, comparisons, select, fma, sqrt and bitcast; min
 * and max of integers; shifts of i32 by less than 32; casts, except of bools or from a float to an integer.
 *     Integers wrap, and floats round after each op.
 *   - OP_RESULT, which the instruction after it defines, and OP_INSTRUCTION
 *   - OP_NONE, where something unused was */
#ifndef CODEGEN_INSTRUCTION_H
#define CODEGEN_INSTRUCTION_H

#include "ir/builder.h"

enum { SHARED_MEMORY_PARAMETER = -1 };

typedef enum Instruction {
#define X(name, effects, sm, ptx_version, spelling) name,
#include "codegen/instructions.def"
#undef X
    INSTRUCTION_COUNT
} Instruction;

enum {
    EFFECT_PURE = 0,
    EFFECT_CONVERGENT = 1 << 0, /* a whole warp runs it together */
    EFFECT_MEMORY = 1 << 1,     /* it keeps its order among others with this effect */
    EFFECT_ORDERS = EFFECT_CONVERGENT | EFFECT_MEMORY,
    EFFECT_HOPPER = 1 << 2, /* only sm_90a has it */
};

typedef struct InstructionInfo {
    unsigned effects;
    int sm, ptx_version;
    const char *spelling;
} InstructionInfo;

extern const InstructionInfo instruction_table[INSTRUCTION_COUNT];

typedef struct Address {
    Value base;
    int offset;
} Address;

typedef struct Values {
    const Value *items;
    int count;
} Values;

/* Appends an instruction. Its spelling takes arguments as printf's format does:
 *   %o  nothing: a new result of type `result`, which is returned
 *   %v  a Value to read                   %r  the same, but never a literal
 *   %V  Values to read, in braces         %l  the same, with no braces around a single one
 *   %W  Values to write, in braces        %L  likewise
 *   %A  Values that are read later on     %h  Values to write, then Values to read, neither of them spelled
 *   %a  an Address                        %g  a bool Value that guards it, or 0
 *   %d  %x  %s  as in printf */
Value instruction_append(Builder *b, Instruction instruction, tg_type result, va_list arguments);

Value instruction_result(Builder *b, tg_type type);

/* Such as "f32" or "b64": the type of a PTX register that holds a thread-level value. */
const char *instruction_register_type(tg_type type);

#endif
