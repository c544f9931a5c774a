/* Products and tile kernels. Each lives in a capsule that also holds the arguments it was made from, so that
 * the strings and the simulator to which it points stay alive. */
#include "native.h"

#define PRODUCT_CAPSULE "tilegen.product"
#define KERNEL_CAPSULE "tilegen.kernel"

/* All of a product but its addresses and scalars, so that a repeated call converts only those. */
typedef struct Product {
    tg_problem problem;
    tg_config config;
    tg_arg args[];
} Product;

static void destroy_product(PyObject *capsule)
{
    PyMem_Free(PyCapsule_GetPointer(capsule, PRODUCT_CAPSULE));
    Py_XDECREF((PyObject *)PyCapsule_GetContext(capsule));
}

static bool convert_args(PyObject *layouts, tg_arg *args)
{
    for (Py_ssize_t i = 0; i < PyTuple_Size(layouts); i++)
        if (!convert_arg(PyTuple_GetItem(layouts, i), &args[i]))
            return false;
    return true;
}

static bool convert_arg_values(PyObject *values, Py_ssize_t first, tg_arg *args, int count)
{
    for (int i = 0; i < count; i++) {
        PyObject *value = PyList_GetItem(values, first + i);
        if (!value || !convert_arg_value(value, &args[i]))
            return false;
    }
    return true;
}

PyObject *native_product(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    tg_problem p = tg_problem_init(TG_TYPE_DEFAULT, 0, 0, 0);
    tg_config config;
    PyObject *layouts;
    if (!PyArg_ParseTuple(arguments, "(LLLL)((pLL)(pLL)(pLL)(pLL))(O&O&O&O&)(zppp)(iiiip)O!O&", &p.m, &p.n,
                          &p.k, &p.batch, &p.trans_a, &p.pitch_a, &p.stride_a, &p.trans_b, &p.pitch_b,
                          &p.stride_b, &p.trans_c, &p.pitch_c, &p.stride_c, &p.trans_d, &p.pitch_d,
                          &p.stride_d, convert_type, &p.dtype, convert_type, &p.stored_dtype, convert_type,
                          &p.c_dtype, convert_type, &p.out_dtype, &p.epilogue, &p.gated, &p.fast_accum,
                          &p.batch_invariant, &p.narrowing, &p.chunk, &p.trunc_bits, &p.acc_bits, &p.dl16,
                          &PyTuple_Type, &layouts, convert_config, &config))
        return NULL;
    p.arg_count = (int)PyTuple_Size(layouts);
    Product *product = PyMem_Malloc(sizeof *product + (size_t)p.arg_count * sizeof(tg_arg));
    if (!product)
        return PyErr_NoMemory();
    product->problem = p;
    product->config = config;
    PyObject *capsule = convert_args(layouts, product->args)
                            ? PyCapsule_New(product, PRODUCT_CAPSULE, destroy_product)
                            : NULL;
    if (capsule)
        PyCapsule_SetContext(capsule, Py_NewRef(arguments));
    else
        PyMem_Free(product);
    return capsule;
}

static tg_status multiply_at(Place *place, const tg_problem *problem, tg_config config, tg_stream stream)
{
    config.sim = place->sim;
    RETURN_IF_FAILED(place_enter(place));
    return place_leave(place, tg_matmul(problem, &config, stream));
}

PyObject *native_multiply(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *capsule, *values;
    double alpha, beta;
    Place place;
    tg_stream stream;
    if (!PyArg_ParseTuple(arguments, "OddO!O&O&", &capsule, &alpha, &beta, &PyList_Type, &values,
                          convert_place, &place, convert_address, &stream))
        return NULL;
    const Product *product = PyCapsule_GetPointer(capsule, PRODUCT_CAPSULE);
    if (!product)
        return NULL;
    tg_problem problem = product->problem;
    problem.alpha = alpha;
    problem.beta = beta;
    void *matrices[] = {&problem.a, &problem.b, &problem.c, &problem.d};
    for (int i = 0; i < COUNT_OF(matrices); i++) {
        PyObject *address = PyList_GetItem(values, i);
        if (!address || !convert_address(address, matrices[i]))
            return NULL;
    }

    /* A copy, because threads share the product. */
    tg_arg *args = PyMem_New(tg_arg, problem.arg_count);
    if (!args)
        return PyErr_NoMemory();
    memcpy(args, product->args, (size_t)problem.arg_count * sizeof *args);
    problem.args = args;
    PyObject *result = NULL;
    if (convert_arg_values(values, COUNT_OF(matrices), args, problem.arg_count)) {
        tg_status status;
        WITHOUT_GIL(status = multiply_at(&place, &problem, product->config, stream));
        result = none_or_raise(status);
    }
    PyMem_Free(args);
    return result;
}

static void destroy_kernel(PyObject *capsule)
{
    tg_kernel *kernel = PyCapsule_GetPointer(capsule, KERNEL_CAPSULE);
    WITHOUT_GIL(tg_kernel_destroy(kernel));
    Py_XDECREF((PyObject *)PyCapsule_GetContext(capsule));
}

static bool convert_defines(PyObject *pairs, tg_define *defines)
{
    for (Py_ssize_t i = 0; i < PyTuple_Size(pairs); i++)
        if (!PyArg_ParseTuple(PyTuple_GetItem(pairs, i), "ss", &defines[i].name, &defines[i].value))
            return false;
    return true;
}

PyObject *native_kernel(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *text, *file_name;
    PyObject *pairs;
    tg_config config;
    Place place;
    if (!PyArg_ParseTuple(arguments, "ssO!O&O&", &text, &file_name, &PyTuple_Type, &pairs, convert_config,
                          &config, convert_place, &place))
        return NULL;
    config.sim = place.sim;
    int define_count = (int)PyTuple_Size(pairs);
    tg_define *defines = PyMem_New(tg_define, define_count);
    if (!defines)
        return PyErr_NoMemory();
    if (!convert_defines(pairs, defines)) {
        PyMem_Free(defines);
        return NULL;
    }

    tg_kernel *kernel = NULL;
    tg_status status;
    WITHOUT_GIL({
        status = place_enter(&place);
        if (status == TG_OK)
            status = place_leave(
                &place, tg_kernel_from_tile(&kernel, text, file_name, defines, define_count, &config));
    });
    PyMem_Free(defines);
    if (status != TG_OK)
        return raise_status(status);
    PyObject *capsule = PyCapsule_New(kernel, KERNEL_CAPSULE, destroy_kernel);
    if (capsule)
        PyCapsule_SetContext(capsule, Py_NewRef(arguments));
    else
        tg_kernel_destroy(kernel);
    return capsule;
}

static int convert_kernel(PyObject *capsule, void *kernel)
{
    *(tg_kernel **)kernel = PyCapsule_GetPointer(capsule, KERNEL_CAPSULE);
    return *(tg_kernel **)kernel != NULL;
}

PyObject *native_emit(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    tg_kernel *kernel;
    int format;
    if (!PyArg_ParseTuple(arguments, "O&i", convert_kernel, &kernel, &format))
        return NULL;
    const char *data;
    size_t size;
    tg_status status;
    WITHOUT_GIL(status = tg_kernel_emit(kernel, (tg_format)format, &data, &size));
    return status == TG_OK ? PyBytes_FromStringAndSize(data, (Py_ssize_t)size) : raise_status(status);
}

PyObject *native_written(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    tg_kernel *kernel;
    if (!convert_kernel(capsule, &kernel))
        return NULL;
    PyObject *names = PyList_New(0);
    tg_parameter parameter = {.size = sizeof parameter};
    for (int i = 0; names && tg_kernel_get_parameter(kernel, i, &parameter) == TG_OK; i++) {
        PyObject *name = PyUnicode_FromString(parameter.name);
        if (!name || (parameter.written && PyList_Append(names, name) < 0))
            Py_CLEAR(names);
        Py_XDECREF(name);
    }
    return names;
}

static tg_status launch_at(Place *place, tg_kernel *kernel, const tg_arg *args, int count, tg_stream stream)
{
    RETURN_IF_FAILED(place_enter(place));
    return place_leave(place, tg_kernel_launch(kernel, args, count, stream));
}

PyObject *native_launch(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    tg_kernel *kernel;
    PyObject *layouts, *values;
    Place place;
    tg_stream stream;
    if (!PyArg_ParseTuple(arguments, "O&O!O!O&O&", convert_kernel, &kernel, &PyTuple_Type, &layouts,
                          &PyList_Type, &values, convert_place, &place, convert_address, &stream))
        return NULL;
    int count = (int)PyTuple_Size(layouts);
    tg_arg *args = PyMem_New(tg_arg, count);
    if (!args)
        return PyErr_NoMemory();
    PyObject *result = NULL;
    if (convert_args(layouts, args) && convert_arg_values(values, 0, args, count)) {
        tg_status status;
        WITHOUT_GIL(status = launch_at(&place, kernel, args, count, stream));
        result = none_or_raise(status);
    }
    PyMem_Free(args);
    return result;
}
