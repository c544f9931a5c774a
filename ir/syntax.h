/* The text form of tile IR. Everything here runs inside arena_run. */
#ifndef IR_SYNTAX_H
#define IR_SYNTAX_H

#include "base/text.h"
#include "ir/ir.h"

/* The module keeps copies of `text` and `file` as its source, and every node has its line and column there.
 */
Module *ir_parse(Arena *arena, const char *text, const char *file, const tg_define *defines,
                 int define_count);

/* Parsing the text and printing it again gives the same text. */
Text ir_print(Arena *arena, const Module *module);

#endif
