/* From tile IR to source. Everything here runs inside arena_run. */
#ifndef CODEGEN_CODEGEN_H
#define CODEGEN_CODEGEN_H

#include "base/text.h"
#include "codegen/signature.h"
#include "codegen/target.h"

/* A kernel at thread level. */
typedef struct Program {
    const Target *target;
    const Module *tiles; /* its `source` is the text that line numbers refer to */
    Module *threads;
    Signature signature;
    int ptx_version;
    bool line_info;
} Program;

/* Verifies and lowers. Fails by name on anything that the target lacks, shared memory included. */
Program *codegen_lower(Arena *arena, const Module *tiles, const Target *target, bool line_info);

/* The most shared memory that such a tile takes, with the gap that may be needed to align what follows. */
int64_t codegen_shared_bytes(tg_type type, int rows, int columns, SharedFacts facts);

/* Users' text as a name that every back end takes once a suffix keeps it from being a keyword. */
const char *codegen_identifier(Arena *arena, const char *text);

/* A whole PTX module: for people, the simulator and the driver's own compiler. */
Text codegen_print_ptx(Arena *arena, const Program *program);

/* The same instructions as inline assembly in a CUDA C function, which is how NVRTC takes them. */
Text codegen_print_ptx_shell(Arena *arena, const Program *program);

Text codegen_print_cuda(Arena *arena, const Program *program);
Text codegen_print_llvm(Arena *arena, const Program *program);

#endif
