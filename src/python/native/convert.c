/* Python values to the C API's structs, and DLPack tensors to Python values. */
#include "native.h"

#include <dlpack/dlpack.h>

#include "base/types.h"

int convert_address(PyObject *object, void *address)
{
    *(void **)address = PyLong_AsVoidPtr(object);
    return !PyErr_Occurred();
}

int convert_type(PyObject *object, void *type)
{
    const char *name;
    if (!PyArg_Parse(object, "z", &name))
        return 0;
    *(tg_type *)type = name ? type_from_name(name) : TG_TYPE_DEFAULT;
    if (!name || *(tg_type *)type != TG_TYPE_DEFAULT)
        return 1;
    raise_status(
        error_set(TG_ERROR_INPUT,
                  "'%s' is not a type that tilegen has; use f16, bf16, tf32, f32, f64, e4m3, e5m2, i8 "
                  "or i32",
                  name));
    return 0;
}

int convert_config(PyObject *object, void *config)
{
    tg_config *out = config;
    *out = tg_config_init();
    return PyArg_ParseTuple(object, "zzii(iii)(ii)ii(ii)iiiiiip", &out->arch, &out->tuning, &out->backend,
                            &out->recipe, &out->tile_m, &out->tile_n, &out->tile_k, &out->warps_m,
                            &out->warps_n, &out->frag_depth, &out->stages, &out->cluster_m, &out->cluster_n,
                            &out->split_k, &out->tile_group, &out->swap, &out->ping_pong, &out->stream_k,
                            &out->dependent_launch, &out->line_info);
}

int convert_arg(PyObject *object, void *arg)
{
    tg_arg *out = arg;
    *out = tg_arg_scalar(NULL, 0);
    PyObject *shape, *strides;
    if (!PyArg_ParseTuple(object, "sO&O!O!", &out->name, convert_type, &out->type, &PyTuple_Type, &shape,
                          &PyTuple_Type, &strides))
        return 0;
    out->rank = (int)PyTuple_Size(shape);
    if (out->rank > TG_MAX_RANK) {
        raise_status(error_set(TG_ERROR_INPUT, "%s has %d axes and the limit is %d; merge some with reshape",
                               out->name, out->rank, TG_MAX_RANK));
        return 0;
    }
    return PyArg_ParseTuple(shape, "|LLLL", &out->shape[0], &out->shape[1], &out->shape[2], &out->shape[3]) &&
           PyArg_ParseTuple(strides, "|LLLL", &out->strides[0], &out->strides[1], &out->strides[2],
                            &out->strides[3]);
}

int convert_arg_value(PyObject *object, tg_arg *arg)
{
    if (arg->type != TG_TYPE_DEFAULT)
        return convert_address(object, &arg->data);
    arg->value = PyFloat_AsDouble(object);
    return !PyErr_Occurred();
}

PyObject *native_type_info(PyObject *Py_UNUSED(module), PyObject *name)
{
    tg_type type;
    if (!convert_type(name, &type))
        return NULL;
    return Py_BuildValue("sis", type_name(type), type_bytes(type), type_name(type_default_output(type)));
}

static tg_type type_from_dlpack(DLDataType dtype)
{
    /* DLPack 1.1 added these two codes, and distributions ship older headers. */
    enum { FLOAT8_E4M3FN = 10, FLOAT8_E5M2 = 12 };
    static const struct {
        int code, bits;
        tg_type type;
    } types[] = {
        {kDLFloat, 16, TG_F16},      {kDLFloat, 32, TG_F32}, {kDLFloat, 64, TG_F64},
        {kDLBfloat, 16, TG_BF16},    {kDLInt, 8, TG_I8},     {kDLInt, 32, TG_I32},
        {FLOAT8_E4M3FN, 8, TG_E4M3}, {kDLInt, 64, TG_I64},   {FLOAT8_E5M2, 8, TG_E5M2},
    };
    for (int i = 0; i < COUNT_OF(types); i++)
        if (types[i].code == dtype.code && types[i].bits == dtype.bits && dtype.lanes == 1)
            return types[i].type;
    return TG_TYPE_DEFAULT;
}

static PyObject *tuple_or_none(const int64_t *values, int count)
{
    if (!values && count > 0)
        Py_RETURN_NONE;
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *value = PyLong_FromLongLong(values[i]);
        if (!value || PyTuple_SetItem(tuple, i, value) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

/* The capsule is left unconsumed: it keeps the tensor alive, and its own destructor releases it. */
PyObject *native_read_dlpack(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    const DLManagedTensor *managed = PyCapsule_GetPointer(capsule, "dltensor");
    if (!managed)
        return NULL;
    const DLTensor *tensor = &managed->dl_tensor;
    tg_type type = type_from_dlpack(tensor->dtype);
    if (type == TG_TYPE_DEFAULT)
        return raise_status(
            error_set(TG_ERROR_INPUT,
                      "tilegen has no type for DLPack's code %d with %d bits; convert the tensor "
                      "to a float or signed integer type",
                      tensor->dtype.code, tensor->dtype.bits));
    unsigned long long address = (uintptr_t)tensor->data + tensor->byte_offset;
    return Py_BuildValue("KsNN", address, type_name(type), tuple_or_none(tensor->shape, tensor->ndim),
                         tuple_or_none(tensor->strides, tensor->ndim));
}
