#include "harness.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

Buffer in, out;

static DriverResult load_and_launch(const Trial *trial, const char *ptx)
{
    const Driver *driver = sim_driver();
    LaunchAttribute attributes[] = {
        {LAUNCH_CLUSTER, .value.cluster = {trial->cluster ? trial->cluster : 1, 1, 1}},
        {LAUNCH_DEPENDENT, .value.enabled = trial->dependent}};
    LaunchConfig config = {{trial->blocks ? trial->blocks : attributes[0].value.cluster[0], 1, 1},
                           {trial->threads ? trial->threads : 32, 1, 1},
                           trial->shared_bytes,
                           NULL,
                           attributes,
                           COUNT_OF(attributes)};
    DriverLibrary library;
    DriverKernel kernel;
    DriverResult result = driver->library_load(&library, ptx, NULL, NULL, 0, NULL, NULL, 0);
    if (result != DRIVER_OK)
        return result;
    assert_int_equal(driver->library_kernel(&kernel, library, "k"), DRIVER_OK);
    assert_int_equal(
        driver->kernel_set_attribute(FUNCTION_DYNAMIC_SHARED_BYTES, (int)trial->shared_bytes, kernel, 0),
        DRIVER_OK);
    sim_declare_regions(trial->regions, trial->region_count);
    result = driver->launch(&config, (DriverFunction)kernel, trial->arguments, NULL);
    driver->library_unload(library);
    return result;
}

tg_status run_module(Trial *trial, const char *ptx)
{
    const Driver *driver = sim_driver();
    tg_sim *sim;
    DriverContext popped;
    trial->settings.size = sizeof trial->settings;
    trial->stats.size = sizeof trial->stats;
    assert_ok(tg_sim_create(&sim, &trial->settings));
    assert_int_equal(driver->context_push(sim_context(sim)), DRIVER_OK);
    DriverResult result = load_and_launch(trial, ptx);
    assert_int_equal(driver->context_pop(&popped), DRIVER_OK);
    assert_ok(tg_sim_get_stats(sim, &trial->stats));
    tg_sim_destroy(sim);
    return result == DRIVER_OK ? TG_OK : result == DRIVER_LAUNCH_FAILED ? TG_ERROR_DEVICE : TG_ERROR_INPUT;
}

tg_status run_body(Trial *trial, const char *format, ...)
{
    static const TensorMap no_map;
    char *body, *ptx;
    va_list list;
    va_start(list, format);
    assert_true(vasprintf(&body, format, list) >= 0);
    va_end(list);
    assert_true(
        asprintf(
            &ptx,
            ".version 8.7 .target %s .address_size 64 .extern .shared .align 1024 .b8 buffer[]; "
            ".visible .entry k(.param .u64 source, .param .u64 result, .param .align 64 .b8 tensor[128]) { "
            ".reg .b32 r<300>, smem, tid, lane, warp, rank; .reg .b64 d<40>, in, out, map; "
            ".reg .b16 h<8>; .reg .pred p<8>; ld.param.u64 in, [source]; ld.param.u64 out, [result]; "
            "mov.u64 map, tensor; cvta.param.u64 map, map; mov.u32 smem, buffer; mov.u32 tid, %%tid.x; "
            "mov.u32 lane, %%laneid; shr.u32 warp, tid, 5; mov.u32 rank, %%ctaid.x;\n%s\n}",
            trial->target ? trial->target : "sm_90a", body) >= 0);
    void *source = &in, *result = &out;
    void *arguments[] = {&source, &result, (void *)(trial->map ? trial->map : &no_map)};
    SimRegion regions[] = {{"in", &in, sizeof in, 1, 0, 1, 0, false},
                           {"out", &out, sizeof out, 1, 0, 1, 0, true}};
    Trial own = *trial;
    own.arguments = arguments;
    own.shared_bytes = SHARED_BYTES;
    if (!own.regions) {
        own.regions = regions;
        own.region_count = COUNT_OF(regions);
    }
    memset(&out, 0, sizeof out);
    tg_status status = run_module(&own, ptx);
    trial->stats = own.stats;
    free(body);
    free(ptx);
    return status;
}

TensorMap encoded_map(int type, int rank, void *data, const uint64_t *sizes, const uint64_t *strides,
                      const uint32_t *box, int swizzle)
{
    static const uint32_t dense[] = {1, 1, 1, 1, 1};
    TensorMap map;
    if (sim_driver()->encode_tensor_map(&map, type, (uint32_t)rank, data, sizes, strides, box, dense, 0,
                                        swizzle, 0, 0))
        fail_msg("%s", tg_last_error());
    return map;
}

uint32_t random_bits(void)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005 + 1442695040888963407;
    return (uint32_t)(state >> 32);
}

void fill_randomly(tg_type type, void *data, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        double unit = (int32_t)random_bits() * 0x1p-31;
        element_store(type, data, i,
                      type_is_float(type) ? ldexp(unit, 3 - (int)(random_bits() % 8)) : 128 * unit);
    }
}
