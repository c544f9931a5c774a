/* A command's files. An output is written beside its destination and takes its place only when the whole
 * command has succeeded. No output may be one of the inputs. */
#ifndef TOOLS_FILES_H
#define TOOLS_FILES_H

#include <stdio.h>

#include "tools/cli.h"

typedef struct Output Output;

/* It is closed when the command ends. */
FILE *input_open(Cli *cli, const char *path);

/* The whole of a text file, followed by a NUL. */
char *input_text(Cli *cli, const char *path);

/* Refuses a path that cannot be written, so call it ahead of the slow work. NULL and "-" are stdout. */
Output *output_declare(Cli *cli, const char *path);

/* The same for a file that the library replaces by itself. */
void output_reserve(Cli *cli, const char *path);

/* Appends. */
void output_write(Cli *cli, Output *output, const void *bytes, size_t size);

/* Puts each output that was written in its place. The command table's caller does this. */
void outputs_commit(Cli *cli);

#endif
