#include "api/repeat.h"

#include <stdatomic.h>
#include <stdlib.h>

enum {
    MOST_ADDRESSES = MATRIX_COUNT + PRODUCT_MAX_ARGS,
    IS_NULL = PRODUCT_MOST_ALIGNMENT,
    IS_D = 2 * IS_NULL
};

struct Repeat {
    atomic_flag busy;
    const Request *request; /* NULL while nothing is kept */
    uint64_t context_id;
    tg_problem problem; /* these two without their pointers */
    tg_arg args[PRODUCT_MAX_ARGS];
    void *addresses[MOST_ADDRESSES];
    const Signature *signature;
    const DeviceCode *code;
    unsigned blocks;
    PackedLaunch packed;
};

Repeat *repeat_create(void)
{
    Repeat *repeat = aligned_alloc(_Alignof(Repeat), sizeof(Repeat));
    if (repeat) {
        atomic_flag_clear(&repeat->busy);
        repeat->request = NULL;
    }
    return repeat;
}

/* All that the checks make of an address. */
static void *facts_of(const void *address, const void *d)
{
    return (void *)(((uintptr_t)address % PRODUCT_MOST_ALIGNMENT) | (address ? 0 : IS_NULL) |
                    (address == d ? IS_D : 0));
}

static tg_problem problem_facts(const tg_problem *given)
{
    tg_problem problem = *given;
    problem.a = facts_of(given->a, given->d);
    problem.b = facts_of(given->b, given->d);
    problem.c = facts_of(given->c, given->d);
    problem.d = facts_of(given->d, given->d);
    problem.epilogue = NULL;
    problem.args = NULL;
    return problem;
}

static tg_arg arg_facts(const tg_problem *given, int index)
{
    tg_arg arg = given->args[index];
    arg.data = facts_of(arg.data, given->d);
    arg.name = NULL;
    return arg;
}

/* In the order of a product kernel's tensors. Returns how many. */
static int list_addresses(const Repeat *repeat, const tg_problem *given, void **addresses)
{
    int count = 0;
    addresses[count++] = (void *)given->a;
    addresses[count++] = (void *)given->b;
    if (repeat->request->product.adds_c)
        addresses[count++] = (void *)given->c;
    addresses[count++] = given->d;
    for (int i = 0; i < given->arg_count; i++)
        if (given->args[i].type != TG_TYPE_DEFAULT)
            addresses[count++] = given->args[i].data;
    return count;
}

void repeat_keep(Repeat *repeat, const tg_problem *given, const Request *request, const Launch *launch,
                 const PackedLaunch *packed, const Device *device)
{
    bool same_header =
        given->size == sizeof *given && (!given->arg_count || given->args->size == sizeof(tg_arg));
    if (!same_header || request->product.empty_sum ||
        atomic_flag_test_and_set_explicit(&repeat->busy, memory_order_acquire))
        return;
    repeat->request = request;
    repeat->context_id = device->context_id;
    repeat->problem = problem_facts(given);
    for (int i = 0; i < given->arg_count; i++)
        repeat->args[i] = arg_facts(given, i);
    list_addresses(repeat, given, repeat->addresses);
    repeat->signature = launch->signature;
    repeat->code = launch->code;
    repeat->blocks = launch->blocks;
    launch_copy(&repeat->packed, packed, launch->signature);
    atomic_flag_clear_explicit(&repeat->busy, memory_order_release);
}

static bool same_text(const char *given, const char *kept)
{
    return given && kept ? strcmp(given, kept) == 0 : given == kept;
}

/* Bytes are compared, so that a scalar of -0 is not taken for 0. The structs have no padding. */
static bool same_bytes(const void *given, const void *kept, size_t size)
{
    return memcmp(given, kept, size) == 0;
}

static bool is_repeat(const Repeat *repeat, const tg_problem *given)
{
    if (!repeat->request || given->size != sizeof *given)
        return false;
    tg_problem problem = problem_facts(given);
    if (!same_bytes(&problem, &repeat->problem, sizeof problem) ||
        !same_text(given->epilogue, repeat->request->epilogue))
        return false;
    for (int i = 0; i < given->arg_count; i++) {
        if (!given->args || given->args[i].size != sizeof(tg_arg))
            return false;
        tg_arg arg = arg_facts(given, i);
        if (!same_bytes(&arg, &repeat->args[i], sizeof arg) ||
            !same_text(given->args[i].name, repeat->request->arg_names[i]))
            return false;
    }
    return true;
}

static tg_status launch_again(Repeat *repeat, const tg_problem *given, const Device *device, tg_stream stream)
{
    void *addresses[MOST_ADDRESSES];
    size_t bytes = (size_t)list_addresses(repeat, given, addresses) * sizeof(void *);
    tg_status status = launch_move(&repeat->packed, repeat->signature, device, repeat->addresses, addresses);
    memcpy(repeat->addresses, addresses, bytes);
    if (status == TG_OK)
        return device_code_launch(repeat->code, repeat->blocks, repeat->packed.parameters,
                                  repeat->signature->dependent_launch, stream);
    repeat->request = NULL; /* only some maps have moved */
    return status;
}

bool repeat_launch(Repeat *repeat, const tg_problem *given, int ordinal, tg_stream stream, tg_status *status)
{
    if (atomic_flag_test_and_set_explicit(&repeat->busy, memory_order_acquire))
        return false;
    Device device;
    bool repeats = is_repeat(repeat, given);
    if (repeats && (*status = device_enter(&device, NULL, stream, ordinal)) == TG_OK) {
        repeats = device.context_id == repeat->context_id;
        if (repeats)
            *status = launch_again(repeat, given, &device, stream);
        device_leave(&device);
    }
    atomic_flag_clear_explicit(&repeat->busy, memory_order_release);
    return repeats;
}
