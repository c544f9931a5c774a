/* Where a command's kernels run: on a GPU, or in the simulator. */
#ifndef TOOLS_MACHINE_H
#define TOOLS_MACHINE_H

#include "runtime/driver.h"
#include "tools/options.h"
#include "tools/tensor.h"

enum { DEVICE_AUTO = -1, DEVICE_SIMULATOR = -2 };

typedef struct Machine {
    int device; /* a GPU's number, or one of the two above */
    tg_sim_settings settings;
    const char *simulator_flag; /* one that was given */

    /* The rest is for after machine_open. Exactly one of the first two is set. */
    const Driver *driver;
    tg_sim *sim;
    tg_stream stream;
    char name[64];
} Machine;

/* The problem's, the config's and the machine's flags. On ARGP_KEY_INIT, the parent calls machine_connect. */
extern const struct argp_child machine_children[];
void machine_connect(struct argp_state *state, Options *options, Machine *machine);

/* Points the config at the machine, which stays open until the command ends. */
void machine_open(Cli *cli, Machine *machine, tg_config *config);

/* The same for a command that times kernels, and so cannot use the simulator. */
void machine_open_gpu(Cli *cli, Machine *machine, tg_config *config);

/* Memory lasts until the scope of `cli` ends. */
void *machine_allocate(Cli *cli, const Machine *machine, size_t bytes);

/* The tensor's address for a kernel. The simulator works on the tensor itself. */
void *machine_upload(Cli *cli, const Machine *machine, const Tensor *tensor);

void machine_wait(Cli *cli, const Machine *machine);

/* Waits for the stream, then fills the tensor from `address`. */
void machine_download(Cli *cli, const Machine *machine, const Tensor *tensor, const void *address);

/* Runs a dense problem whose pointers are the host's. Gives the plan, which lasts until the scope ends. */
tg_plan *machine_multiply(Cli *cli, const Machine *machine, const tg_problem *problem,
                          const tg_config *config);

int machine_attribute(Cli *cli, const Machine *machine, int attribute);
void machine_check(Cli *cli, const Machine *machine, DriverResult result, const char *action);

#endif
