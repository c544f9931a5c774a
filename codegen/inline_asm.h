/* A thread-level op as inline assembly, for the CUDA C and LLVM printers. */
#ifndef CODEGEN_INLINE_ASM_H
#define CODEGEN_INLINE_ASM_H

#include "codegen/print.h"

typedef enum AsmDialect {
    ASM_C,    /* operands are %N, and a bool travels as an i32 of 0 or 1 */
    ASM_LLVM, /* operands are $N, and a bool is a predicate */
} AsmDialect;

typedef struct InlineAsm {
    const char *text;
    Value *operands; /* the outputs first. Constants are not among them: the text spells those. */
    int count, outputs;
    unsigned effects;
} InlineAsm;

/* Instructions, and the divisions that C and LLVM leave undefined for some divisor. */
bool inline_asm_is_needed(const Module *threads, const Node *node);

InlineAsm inline_asm(const Printer *printer, Value value, AsmDialect dialect);

#endif
