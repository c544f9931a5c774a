#include "rig.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/element.h"
#include "codegen/target.h"
#include "runtime/driver.h"

static const Driver *gpu;
static tg_sim *sim;
static Array arrays[32];
static int array_count;

bool rig_open(int argc, char **argv)
{
    if (strcmp(argv[argc - 1], "--gpu") != 0)
        return true;
    if (driver_open(&gpu) != TG_OK) {
        printf("skipped: %s\n", tg_last_error());
        return false;
    }
    DriverContext context;
    REQUIRE(gpu->primary_retain(&context, 0) == DRIVER_OK && gpu->context_push(context) == DRIVER_OK);
    return true;
}

bool rig_is_gpu(void)
{
    return gpu != NULL;
}

bool rig_runs(const char *arch)
{
    if (!gpu)
        return true;
    const Target *target;
    int major, minor;
    assert_ok(target_from_name(arch, &target));
    assert_int_equal(gpu->device_attribute(&major, DEVICE_MAJOR, 0), DRIVER_OK);
    assert_int_equal(gpu->device_attribute(&minor, DEVICE_MINOR, 0), DRIVER_OK);
    return target_runs_on(target, major, minor);
}

tg_config rig_reset(const char *arch, uint64_t seed)
{
    while (array_count) {
        Array *array = &arrays[--array_count];
        if (gpu)
            assert_int_equal(gpu->free((DevicePointer)array->arg.data), DRIVER_OK);
        else
            free(array->arg.data);
        free(array->values);
    }
    if (!gpu) {
        tg_sim_destroy(sim);
        assert_ok(tg_sim_create(&sim, &(tg_sim_settings){.size = sizeof(tg_sim_settings), .seed = seed}));
    }
    tg_config config = tg_config_init();
    config.arch = arch;
    config.sim = sim;
    return config;
}

Array rig_array(const char *name, tg_type type, int rank, const int64_t *shape, double (*draw)(double),
                double scale)
{
    Array array = {.count = 1};
    for (int axis = 0; axis < rank; axis++)
        array.count *= shape[axis];
    size_t bytes = (size_t)array.count * (size_t)type_bytes(type);
    void *data = malloc(bytes);
    array.values = calloc((size_t)array.count, sizeof(double));
    for (int64_t i = 0; i < array.count; i++) {
        element_store(type, data, i, draw ? draw(scale) : NAN);
        array.values[i] = element_load(type, data, i);
    }
    if (gpu) {
        DevicePointer copy;
        assert_int_equal(gpu->allocate(&copy, bytes), DRIVER_OK);
        assert_int_equal(gpu->upload(copy, data, bytes), DRIVER_OK);
        free(data);
        data = (void *)copy;
    }
    array.arg = tg_arg_tensor(name, data, type, rank, shape);
    assert_in_range(array_count, 0, COUNT_OF(arrays) - 1);
    return arrays[array_count++] = array;
}

void rig_fetch(Array *array)
{
    size_t bytes = (size_t)array->count * (size_t)type_bytes(array->arg.type);
    void *data = malloc(bytes);
    if (gpu)
        assert_int_equal(gpu->download(data, (DevicePointer)array->arg.data, bytes), DRIVER_OK);
    else
        memcpy(data, array->arg.data, bytes);
    for (int64_t i = 0; i < array->count; i++)
        array->values[i] = element_load(array->arg.type, data, i);
    free(data);
}

double draw_uniform(double scale)
{
    return scale * (2 * drand48() - 1);
}
