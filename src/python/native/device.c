/* GPUs and simulators: choosing one, and memory for arrays that start on the host. */
#include "native.h"

#include <stdatomic.h>

#include "runtime/device.h"

int convert_place(PyObject *object, void *place)
{
    Place *out = place;
    *out = (Place){.device = HOST};
    if (PyLong_Check(object))
        return PyArg_Parse(object, "i", &out->device);
    out->sim = PyCapsule_GetPointer(object, SIMULATOR_CAPSULE);
    return out->sim != NULL;
}

/* Retained for good, as the CUDA runtime does: a release could destroy the context with our kernels in it. */
static tg_status primary_context(const Driver *driver, int number, DriverContext *context)
{
    static _Atomic(DriverContext) retained[MAX_GPUS];
    *context = number < MAX_GPUS ? atomic_load(&retained[number]) : NULL;
    if (*context)
        return TG_OK;
    int count, device;
    RETURN_IF_FAILED(driver_check(driver, driver->device_count(&count), "count the GPUs"));
    count = min_int(count, MAX_GPUS);
    if (number >= count)
        return error_set(TG_ERROR_INPUT, "there is no GPU %d; choose one from 0 to %d", number, count - 1);
    RETURN_IF_FAILED(driver_check(driver, driver->device_get(&device, number), "find the GPU"));
    RETURN_IF_FAILED(driver_check(driver, driver->primary_retain(context, device), "open the GPU"));
    atomic_store(&retained[number], *context);
    return TG_OK;
}

tg_status place_enter(Place *place)
{
    if (place->device < 0)
        return TG_OK;
    RETURN_IF_FAILED(driver_open(&place->driver));
    const Driver *driver = place->driver;
    int current;
    if (driver->context_device(&current) == DRIVER_OK && current == place->device)
        return TG_OK;
    DriverContext context;
    RETURN_IF_FAILED(primary_context(driver, place->device, &context));
    RETURN_IF_FAILED(driver_check(driver, driver->context_push(context), "switch to the tensors' GPU"));
    place->pushed = true;
    return TG_OK;
}

tg_status place_leave(const Place *place, tg_status status)
{
    DriverContext popped;
    if (place->pushed)
        place->driver->context_pop(&popped);
    return status;
}

PyObject *native_check_gpu(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    const Driver *driver;
    tg_status status;
    WITHOUT_GIL(status = driver_open(&driver));
    return none_or_raise(status);
}

static int convert_gpu(PyObject *object, void *place)
{
    if (!convert_place(object, place))
        return 0;
    if (((Place *)place)->device >= 0)
        return 1;
    PyErr_SetString(PyExc_ValueError, "expected the number of a GPU");
    return 0;
}

/* Calls one function of the driver's table on a GPU. */
#define CALL_ON(gpu, status, call, action)                                                                   \
    WITHOUT_GIL({                                                                                            \
        status = place_enter(&gpu);                                                                          \
        if (status == TG_OK)                                                                                 \
            status = place_leave(&gpu, driver_check(gpu.driver, gpu.driver->call, action));                  \
    })

PyObject *native_allocate(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    Place gpu;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(arguments, "O&n", convert_gpu, &gpu, &size))
        return NULL;
    DevicePointer address = 0;
    tg_status status;
    CALL_ON(gpu, status, allocate(&address, (size_t)size), "allocate GPU memory for an array");
    return status == TG_OK ? PyLong_FromUnsignedLongLong(address) : raise_status(status);
}

PyObject *native_free(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    Place gpu;
    unsigned long long address;
    if (!PyArg_ParseTuple(arguments, "O&K", convert_gpu, &gpu, &address))
        return NULL;
    tg_status status;
    CALL_ON(gpu, status, free(address), "free GPU memory");
    return none_or_raise(status);
}

PyObject *native_upload(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    Place gpu;
    unsigned long long to;
    void *from;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(arguments, "O&KO&n", convert_gpu, &gpu, &to, convert_address, &from, &size))
        return NULL;
    tg_status status;
    CALL_ON(gpu, status, upload(to, from, (size_t)size), "copy an array to the GPU");
    return none_or_raise(status);
}

PyObject *native_download(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    Place gpu;
    void *to;
    unsigned long long from;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(arguments, "O&O&Kn", convert_gpu, &gpu, convert_address, &to, &from, &size))
        return NULL;
    tg_status status;
    CALL_ON(gpu, status, download(to, from, (size_t)size), "copy a result from the GPU");
    return none_or_raise(status);
}

PyObject *native_synchronize(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    Place gpu;
    tg_stream stream;
    if (!PyArg_ParseTuple(arguments, "O&O&", convert_gpu, &gpu, convert_address, &stream))
        return NULL;
    tg_status status;
    CALL_ON(gpu, status, synchronize(stream), "finish the kernel");
    return none_or_raise(status);
}

static void report_progress(void *callback, double fraction, double seconds_left)
{
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *result = PyObject_CallFunction(callback, "dd", fraction, seconds_left);
    if (!result)
        PyErr_WriteUnraisable(callback);
    Py_XDECREF(result);
    PyGILState_Release(state);
}

static void destroy_simulator(PyObject *capsule)
{
    tg_sim_destroy(PyCapsule_GetPointer(capsule, SIMULATOR_CAPSULE));
    Py_XDECREF((PyObject *)PyCapsule_GetContext(capsule));
}

PyObject *native_simulator(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    tg_sim_settings settings = {.size = sizeof settings};
    PyObject *progress;
    if (!PyArg_ParseTuple(arguments, "zKKiO", &settings.card, &settings.seed, &settings.max_steps,
                          &settings.sm_count, &progress))
        return NULL;
    if (progress != Py_None) {
        settings.progress = report_progress;
        settings.user = progress;
    }
    tg_sim *sim;
    tg_status status = tg_sim_create(&sim, &settings);
    if (status != TG_OK)
        return raise_status(status);
    PyObject *capsule = PyCapsule_New(sim, SIMULATOR_CAPSULE, destroy_simulator);
    if (capsule)
        PyCapsule_SetContext(capsule, Py_NewRef(arguments));
    else
        tg_sim_destroy(sim);
    return capsule;
}

PyObject *native_simulator_stats(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    const tg_sim *sim = PyCapsule_GetPointer(capsule, SIMULATOR_CAPSULE);
    if (!sim)
        return NULL;
    tg_sim_stats stats = {.size = sizeof stats};
    tg_status status;
    WITHOUT_GIL(status = tg_sim_get_stats(sim, &stats));
    if (status != TG_OK)
        return raise_status(status);
    return Py_BuildValue("KKKKKK", stats.launches, stats.instructions, stats.global_read_bytes,
                         stats.global_written_bytes, stats.shared_accesses, stats.bank_conflicts);
}
