/* From flags to what the library takes: problems, arguments and kernels. */
#ifndef TOOLS_JOB_H
#define TOOLS_JOB_H

#include "tools/files.h"
#include "tools/npy.h"
#include "tools/operands.h"
#include "tools/options.h"

/* The rows of the shape list, or with none the one product that the flags describe. Their sizes and types are
 * complete, and their arguments are left to job_bind_args. */
ShapeList job_problems(Cli *cli, const Options *options);

/* Fills in the sizes and types that nothing gave. */
void job_complete(tg_problem *problem);

/* Gives the problem the epilogue's arguments, in host memory. */
void job_bind_args(Cli *cli, const Options *options, tg_problem *problem);

/* The kernel of the .tile file, or with none the product's. It is destroyed when the command ends. */
tg_kernel *job_kernel(Cli *cli, const Options *options);

/* It is destroyed when the scope of `cli` ends. */
tg_plan *job_plan(Cli *cli, const tg_problem *problem, const tg_config *config);

/* Refuses a list with a row that the library would refuse, before any slow work. */
void job_check_rows(Cli *cli, const Options *options, const ShapeList *list);

/* Notes its config, where its code came from and how long that took. */
void describe_kernel(Cli *cli, const tg_kernel *kernel);

/* Warns if the kernel was compiled and spills. */
void warn_of_spills(const tg_kernel *kernel);

/* Such as "4096x4096x64 bf16 nt, batch 8". */
const char *problem_text(Arena *arena, const tg_problem *problem);

Npy load_npy(Cli *cli, const char *path);

/* Warns of values that the type cannot hold. */
Tensor round_npy(Cli *cli, const Npy *npy, tg_type type);
void save_npy(Cli *cli, Output *output, Tensor tensor);

/* One --arg, in host memory. A tensor is converted to `type` unless that is TG_TYPE_DEFAULT. `problem` gives
 * the names in a TYPE[SHAPE], and is NULL for a .tile kernel. */
tg_arg load_arg(Cli *cli, const tg_define *binding, tg_type type, const tg_problem *problem);

/* The argument's own memory. */
Tensor arg_tensor(const tg_arg *arg);

#endif
