/* Runs PTX text through the simulator's driver table. */
#ifndef TESTS_SIM_HARNESS_H
#define TESTS_SIM_HARNESS_H

#include "base/element.h"
#include "runtime/sim/sim.h"
#include "support.h"

/* Zero stands for the usual: sm_90a, one block of one warp. */
typedef struct Trial {
    tg_sim_settings settings;
    const char *target;
    unsigned blocks, threads, cluster, shared_bytes;
    bool dependent;
    void **arguments;
    const SimRegion *regions;
    int region_count;
    const TensorMap *map;
    tg_sim_stats stats;
} Trial;

/* Runs the module's kernel `k`. A failure's report is in tg_last_error(). */
tg_status run_module(Trial *trial, const char *ptx);

enum { BUFFER_BYTES = 1 << 17, SHARED_BYTES = 1 << 16 };

typedef union Buffer {
    _Alignas(256) uint8_t u8[BUFFER_BYTES];
    uint16_t u16[BUFFER_BYTES / 2];
    uint32_t u32[BUFFER_BYTES / 4];
    uint64_t u64[BUFFER_BYTES / 8];
    float f32[BUFFER_BYTES / 4];
} Buffer;

extern Buffer in, out;

/* Runs the formatted text as a kernel's body, whose first line is the module's second. `out` is cleared
 * first. The body may use r0.., d0.. (64 bits), h0.. (16 bits) and p0..; and in, out, map (the trial's tensor
 * map), smem (the address of SHARED_BYTES), tid, lane, warp and rank. */
tg_status run_body(Trial *trial, const char *format, ...) PRINTF_LIKE(2);

/* A map with byte strides for all dimensions but the first. */
TensorMap encoded_map(int type, int rank, void *data, const uint64_t *sizes, const uint64_t *strides,
                      const uint32_t *box, int swizzle);

uint32_t random_bits(void);

/* Values of both signs over a few binades, or any bytes for integers. */
void fill_randomly(tg_type type, void *data, int64_t count);

/* The scalar model of a Hopper tensor core in tc_model.c. */
float tc_dot(const float *a, const float *b, int k, float c, int kind);

#endif
