/* The module's table of functions, and its exceptions. */
#include "native.h"
#include "runtime/nvrtc.h"

static PyObject *base_error, *input_error, *unavailable_error;

PyObject *raise_status(tg_status status)
{
    PyObject *kind = status == TG_ERROR_INPUT         ? input_error
                     : status == TG_ERROR_UNAVAILABLE ? unavailable_error
                     : status == TG_ERROR_MEMORY      ? PyExc_MemoryError
                                                      : base_error;
    return PyErr_Format(kind, "%s", tg_last_error());
}

PyObject *none_or_raise(tg_status status)
{
    return status == TG_OK ? Py_NewRef(Py_None) : raise_status(status);
}

static PyObject *native_suggest_nvrtc(PyObject *Py_UNUSED(module), PyObject *path)
{
    const char *file = PyBytes_AsString(path);
    if (!file)
        return NULL;
    nvrtc_suggest(file);
    Py_RETURN_NONE;
}

static PyObject *native_probe(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    int component;
    if (!PyArg_ParseTuple(arguments, "i", &component))
        return NULL;
    char description[1024];
    tg_status status;
    WITHOUT_GIL(status = tg_probe((tg_component)component, description, sizeof description));
    return status == TG_OK ? PyUnicode_DecodeFSDefault(description) : raise_status(status);
}

static PyMethodDef functions[] = {
    {"allocate", native_allocate, METH_VARARGS, NULL},
    {"check_gpu", native_check_gpu, METH_NOARGS, NULL},
    {"download", native_download, METH_VARARGS, NULL},
    {"emit", native_emit, METH_VARARGS, NULL},
    {"free", native_free, METH_VARARGS, NULL},
    {"kernel", native_kernel, METH_VARARGS, NULL},
    {"launch", native_launch, METH_VARARGS, NULL},
    {"multiply", native_multiply, METH_VARARGS, NULL},
    {"probe", native_probe, METH_VARARGS, NULL},
    {"product", native_product, METH_VARARGS, NULL},
    {"read_dlpack", native_read_dlpack, METH_O, NULL},
    {"simulator", native_simulator, METH_VARARGS, NULL},
    {"simulator_stats", native_simulator_stats, METH_O, NULL},
    {"suggest_nvrtc", native_suggest_nvrtc, METH_O, NULL},
    {"synchronize", native_synchronize, METH_VARARGS, NULL},
    {"type_info", native_type_info, METH_O, NULL},
    {"upload", native_upload, METH_VARARGS, NULL},
    {"written", native_written, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};

static bool add_exception(PyObject *module, PyObject **exception, const char *name, const char *meaning,
                          PyObject *bases)
{
    *exception = PyErr_NewExceptionWithDoc(name, meaning, bases, NULL);
    return *exception && PyModule_AddObjectRef(module, strchr(name, '.') + 1, *exception) == 0;
}

static bool add_exceptions(PyObject *module)
{
    if (!add_exception(module, &base_error, "tilegen.Error", "A failure that tilegen reports.", NULL))
        return false;
    PyObject *bases = PyTuple_Pack(2, base_error, PyExc_ValueError);
    bool added = bases &&
                 add_exception(module, &input_error, "tilegen.InputError",
                               "A bad argument, config or kernel.", bases) &&
                 add_exception(module, &unavailable_error, "tilegen.UnavailableError",
                               "The driver, a GPU or a compiler is missing.", base_error);
    Py_XDECREF(bases);
    return added;
}

PyMODINIT_FUNC PyInit__native(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tilegen._native", .m_size = -1,
                                     .m_methods = functions};
    PyObject *module = PyModule_Create(&definition);
    if (module &&
        (!add_exceptions(module) || PyModule_AddStringConstant(module, "version", tg_version()) < 0))
        Py_CLEAR(module);
    return module;
}
