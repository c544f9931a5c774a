/* tilegen._native: the C API for the Python package, which does all the work on shapes. It trusts the
 * addresses that it is given. _native.pyi has the signatures. */
#ifndef PYTHON_NATIVE_H
#define PYTHON_NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "runtime/driver.h"

#define SIMULATOR_CAPSULE "tilegen.simulator"

/* A device's number, for memory that is on no GPU. */
enum { HOST = -1 };

/* Runs a statement while other Python threads go on. */
#define WITHOUT_GIL(statement)                                                                               \
    do {                                                                                                     \
        PyThreadState *thread_state = PyEval_SaveThread();                                                   \
        statement;                                                                                           \
        PyEval_RestoreThread(thread_state);                                                                  \
    } while (0)

/* ---- module.c ---- */

/* Sets the exception that stands for this status, with the library's message. Returns NULL. */
PyObject *raise_status(tg_status status);
PyObject *none_or_raise(tg_status status);

/* ---- convert.c: converters for the "O&" format, which return 0 with an exception set ---- */

int convert_address(PyObject *object, void *address);
int convert_type(PyObject *object, void *type);
/* The results of these two point into the object's strings. */
int convert_config(PyObject *object, void *config);
int convert_arg(PyObject *object, void *arg);
/* Gives an argument its address or its number. */
int convert_arg_value(PyObject *object, tg_arg *arg);

PyObject *native_type_info(PyObject *module, PyObject *name);
PyObject *native_read_dlpack(PyObject *module, PyObject *capsule);

/* ---- device.c ---- */

/* Where work runs: in a simulator, on the GPU with that number, or on whichever is current (HOST). */
typedef struct Place {
    tg_sim *sim;
    int device;
    const Driver *driver;
    bool pushed;
} Place;

int convert_place(PyObject *object, void *place);

/* Makes a context of the place's GPU current, unless one already is. */
tg_status place_enter(Place *place);
/* Undoes place_enter, and returns `status`. */
tg_status place_leave(const Place *place, tg_status status);

PyObject *native_check_gpu(PyObject *module, PyObject *unused);
PyObject *native_allocate(PyObject *module, PyObject *arguments);
PyObject *native_free(PyObject *module, PyObject *arguments);
PyObject *native_upload(PyObject *module, PyObject *arguments);
PyObject *native_download(PyObject *module, PyObject *arguments);
PyObject *native_synchronize(PyObject *module, PyObject *arguments);
PyObject *native_simulator(PyObject *module, PyObject *arguments);
PyObject *native_simulator_stats(PyObject *module, PyObject *capsule);

/* ---- calls.c ---- */

PyObject *native_product(PyObject *module, PyObject *arguments);
PyObject *native_multiply(PyObject *module, PyObject *arguments);
PyObject *native_kernel(PyObject *module, PyObject *arguments);
PyObject *native_emit(PyObject *module, PyObject *arguments);
PyObject *native_written(PyObject *module, PyObject *capsule);
PyObject *native_launch(PyObject *module, PyObject *arguments);

#endif
