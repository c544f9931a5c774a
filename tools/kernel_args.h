/* The arguments of a .tile kernel, from --arg flags and from what the kernel says of its parameters. */
#ifndef TOOLS_KERNEL_ARGS_H
#define TOOLS_KERNEL_ARGS_H

#include "tools/job.h"

typedef struct KernelArgs {
    tg_parameter *parameters;
    int parameter_count;
    tg_arg *items; /* in host memory */
    int count;
} KernelArgs;

/* A tensor that no flag gives is zeros if the kernel only writes it. One that it reads is an error, or with
 * `random_inputs` is normal random data. */
KernelArgs kernel_args_load(Cli *cli, const Options *options, const tg_kernel *kernel, bool random_inputs);

/* Refuses a name that the kernel lacks. `flag` is for the message. */
const tg_parameter *kernel_parameter(Cli *cli, const KernelArgs *args, const char *flag, const char *name);

/* An index into `items`, or -1. */
int kernel_args_find(const KernelArgs *args, const char *name);

#endif
