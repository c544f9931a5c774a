/* Any text is refused, or runs in the simulator to its end or to a report, touching only the memory that it
 * was given. A kernel gets a buffer's address, then a tensor map of that buffer, then more addresses. */
#include <stdlib.h>

#include "fuzz.h"
#include "runtime/sim/ptx.h"
#include "runtime/sim/sim.h"

enum { SIDE = 64, MAP_F16 = 6, SWIZZLE_128 = 3, LARGEST_PARAMETER = 1 << 15, MOST_BYTES_A_THREAD = 1 << 16 };

static void require(bool condition)
{
    if (!condition)
        abort();
}

static void launch(Program *program, uint64_t seed)
{
    static _Alignas(128) uint16_t buffer[SIDE][SIDE];
    static union {
        void *address;
        TensorMap map;
        char bytes[LARGEST_PARAMETER];
    } values[2];
    const Driver *driver = sim_driver();
    memset(buffer, 0x3c, sizeof buffer);
    values[0].address = buffer;
    require(driver->encode_tensor_map(&values[1].map, MAP_F16, 2, buffer, (uint64_t[]){SIDE, SIDE},
                                      (uint64_t[]){sizeof buffer[0]}, (uint32_t[]){SIDE, SIDE},
                                      (uint32_t[]){1, 1}, 0, SWIZZLE_128, 0, 0) == DRIVER_OK);
    void **arguments = calloc((size_t)program->parameter_count + 1, sizeof *arguments);
    for (int i = 0; i < program->parameter_count; i++)
        arguments[i] = &values[i == 1];

    tg_sim *sim;
    DriverContext popped;
    LaunchConfig config = {{2, 1, 1}, {128, 1, 1}, 16384, NULL, NULL, 0};
    require(sim_create(&sim, &(tg_sim_settings){.seed = seed, .max_steps = 2000}) == TG_OK);
    driver->context_push(sim_context(sim));
    SimRegion region = {"buffer", buffer, sizeof buffer, 1, 0, 1, 0, true};
    sim_declare_regions(&region, 1);
    error_set(TG_OK, "%s", "");
    require(driver->launch(&config, (DriverFunction)program, arguments, NULL) == DRIVER_OK ||
            *error_message());
    driver->context_pop(&popped);
    sim_destroy(sim);
    free(arguments);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    PtxModule *module;
    if (ptx_parse(text, &module) != TG_OK)
        require(strncmp(error_message(), "PTX line ", 9) == 0);
    else if (module->programs->local_bytes < MOST_BYTES_A_THREAD)
        launch(module->programs, size);
    ptx_free(module);
    free(text);
    return 0;
}
