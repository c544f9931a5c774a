/* The simulator as a device. Its images are PTX text, its pointers are the host's, and its launches finish
 * before they return. After a failed call, the table's error_string gives this thread's full report. */
#ifndef RUNTIME_SIM_SIM_H
#define RUNTIME_SIM_SIM_H

#include "runtime/driver.h"

const Driver *sim_driver(void);

/* Push this to direct the table's calls to one simulator. */
DriverContext sim_context(tg_sim *sim);

/* Bytes that a kernel may touch: `count` matrices `stride` apart, each `rows` rows `pitch` apart. */
typedef struct SimRegion {
    const char *name;
    const void *base;
    uint64_t row_bytes, rows, pitch, count, stride;
    bool writable;
} SimRegion;

/* Bounds this thread's next launch; the array must live until then. With no regions, a launch may touch
 * what the table's `allocate` gave. */
void sim_declare_regions(const SimRegion *regions, int count);

/* How many multiply-adds this thread's next launch should take, from which it estimates its time. */
void sim_expect_work(double multiply_adds);

/* Settings are of the current size. */
tg_status sim_create(tg_sim **sim, const tg_sim_settings *settings);
int sim_fixed_sm(const tg_sim *sim); /* 0 if the card follows each kernel */
tg_sim_stats sim_stats(const tg_sim *sim);
void sim_destroy(tg_sim *sim);

#endif
