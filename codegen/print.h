/* What the printers share: names, the opening comment, and the way back to the tile IR. */
#ifndef CODEGEN_PRINT_H
#define CODEGEN_PRINT_H

#include "codegen/codegen.h"
#include "codegen/instruction.h"

typedef struct Printer {
    const Program *program;
    const Module *threads;
    Text text;
    const char **names;        /* by Value: an identifier for each that has a register, and for each block */
    const char **source_lines; /* by line number, each up to its newline */
    int source_line_count;
    int line; /* of the tile op being printed */
} Printer;

Printer print_begin(Arena *arena, const Program *program);

/* The description and the launch facts, each line behind `comment`. */
void print_header(Printer *printer, const char *comment);

/* "line 12: TEXT" if the node begins another tile op than the last one did; otherwise NULL. */
const char *print_next_origin(Printer *printer, const Node *node);

/* The tile IR's file name, safe between double quotes. */
const char *print_file_name(const Printer *printer);

/* Whether adding a loop's step could wrap its counter, which must then stop at the end instead. */
bool print_step_may_wrap(const Printer *printer, const Node *loop);

/* The thread-level type of a slot's value. */
tg_type print_slot_type(const Signature *signature, const Slot *slot);

/* For inline assembly, in C and LLVM alike. A bool travels as an i32. */
char print_constraint(tg_type type);
const char *print_c_type(tg_type type);

/* CUDA C up to the function's body: `shared_memory`, and the parameters under their slots' names. */
void print_c_prototype(Printer *printer);

#endif
