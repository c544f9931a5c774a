/* Where a command's kernels run: on a GPU, or in the simulator. */
#ifndef TOOLS_RUNNER_H
#define TOOLS_RUNNER_H

#include "runtime/driver.h"
#include "tools/options.h"
#include "tools/tensor.h"

enum { DEVICE_AUTO = -1, DEVICE_SIMULATOR = -2 };

typedef struct Runner {
    int device; /* a GPU's number, or one of the two above */
    tg_sim_settings settings;
    const char *simulator_flag; /* one that was given */

    /* The rest is for after runner_open. Exactly one of the first two is set. */
    const Driver *driver;
    tg_sim *sim;
    tg_stream stream;
    char name[64];
} Runner;

/* The problem's, the config's and the runner's flags. On ARGP_KEY_INIT, the parent calls runner_connect. */
extern const struct argp_child runner_children[];
void runner_connect(struct argp_state *state, Options *options, Runner *runner);

/* Points the config at the runner, which stays open until the command ends. */
void runner_open(Cli *cli, Runner *runner, tg_config *config);

/* The same for a command that times kernels, and so cannot use the simulator. */
void runner_open_gpu(Cli *cli, Runner *runner, tg_config *config);

/* Memory lasts until the scope of `cli` ends. */
void *runner_allocate(Cli *cli, const Runner *runner, size_t bytes);

/* The tensor's address for a kernel. The simulator works on the tensor itself. */
void *runner_upload(Cli *cli, const Runner *runner, const Tensor *tensor);

void runner_wait(Cli *cli, const Runner *runner);

/* Waits for the stream, then fills the tensor from `address`. */
void runner_download(Cli *cli, const Runner *runner, const Tensor *tensor, const void *address);

/* Runs a dense problem whose pointers are the host's. Gives the plan, which lasts until the scope ends. */
tg_plan *runner_multiply(Cli *cli, const Runner *runner, const tg_problem *problem, const tg_config *config);

int runner_attribute(Cli *cli, const Runner *runner, int attribute);
void runner_check(Cli *cli, const Runner *runner, DriverResult result, const char *action);

#endif
