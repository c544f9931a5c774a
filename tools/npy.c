/* A file is a magic string, a version, the header's length, the header and the items. The header is a Python
 * dictionary: {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }. */
#include "tools/npy.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#define MAGIC "\x93NUMPY"
#define HOST_ORDER (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? '<' : '>')

enum { MAGIC_BYTES = 6, MAX_HEADER_BYTES = 1 << 16, HEADER_ALIGNMENT = 64 };

static const struct {
    char kind;
    int bytes;
    tg_type type;
    bool same_bits;
} kinds[] = {
    {'f', 2, TG_F16, true},
    {'f', 4, TG_F32, true},
    {'f', 8, TG_F64, true},
    {'i', 1, TG_I8, true},
    {'i', 4, TG_I32, true},
    {'i', 8, TG_I64, true},
    {'b', 1, TG_I8, false},
    {'i', 2, TG_I32, false},
    {'u', 1, TG_I32, false},
    {'u', 2, TG_I32, false},
    {'u', 4, TG_I64, false},
    {'u', 8, TG_F64, false},
    {'f', sizeof(long double), TG_F64, false},
    /* ml_dtypes saves its e5m2 as a float of one byte, and its other types as raw bytes. */
    {'f', 1, TG_E5M2, true},
    {'V', 1, TG_TYPE_DEFAULT, false},
    {'V', 2, TG_TYPE_DEFAULT, false},
};

typedef struct Parser {
    Arena *arena;
    Npy *npy;
    const char *next;
    bool swapped;
} Parser;

static int find_kind(const Npy *npy)
{
    for (int i = 0; i < COUNT_OF(kinds); i++)
        if (kinds[i].kind == npy->kind && kinds[i].bytes == npy->item_bytes)
            return i;
    return -1;
}

/* ---- The header ---- */

_Noreturn static void fail_syntax(const Parser *parser, const char *expected)
{
    arena_fail(parser->arena, TG_ERROR_INPUT,
               "%s has a damaged header, with no %s where one belongs: save it again with numpy.save",
               parser->npy->path, expected);
}

static bool accept(Parser *parser, const char *token)
{
    parser->next += strspn(parser->next, " \t\r\n");
    bool found = strncmp(parser->next, token, strlen(token)) == 0;
    parser->next += found ? strlen(token) : 0;
    return found;
}

static void expect(Parser *parser, const char *token)
{
    if (!accept(parser, token))
        fail_syntax(parser, token);
}

static const char *parse_string(Parser *parser)
{
    if (!accept(parser, "'") && !accept(parser, "\""))
        fail_syntax(parser, "string");
    const char *start = parser->next, *end = start;
    while (isprint((unsigned char)*end) && *end != start[-1])
        end++;
    if (*end != start[-1])
        fail_syntax(parser, "closing quote");
    parser->next = end + 1;
    return arena_string(parser->arena, start, (size_t)(end - start));
}

static void parse_descr(Parser *parser)
{
    Npy *npy = parser->npy;
    if (accept(parser, "["))
        arena_fail(parser->arena, TG_ERROR_INPUT, "%s holds records with named fields: save one field alone",
                   npy->path);
    const char *descr = parse_string(parser), *code = descr + (*descr && strchr("<>|=", *descr));
    parser->swapped = (*descr == '<' || *descr == '>') && *descr != HOST_ORDER;
    npy->kind = *code;
    char *end = NULL;
    long bytes = *code ? strtol(code + 1, &end, 10) : 0;
    npy->item_bytes = end && !*end && bytes > 0 && bytes <= 16 ? (int)bytes : 0;
    if (find_kind(npy) < 0)
        arena_fail(parser->arena, TG_ERROR_INPUT,
                   "%s holds the NumPy type '%s', and tilegen takes real floats, integers and booleans: %s",
                   npy->path, descr,
                   *code == 'c' ? "save the real and imaginary parts apart"
                                : "convert it with .astype('float32')");
}

static void parse_shape(Parser *parser)
{
    Npy *npy = parser->npy;
    expect(parser, "(");
    for (npy->rank = 0; !accept(parser, ")");) {
        char *end;
        errno = 0;
        int64_t extent = strtoll(parser->next, &end, 10);
        if (!isdigit((unsigned char)*parser->next) || errno)
            fail_syntax(parser, "size");
        if (npy->rank == TG_MAX_RANK)
            arena_fail(parser->arena, TG_ERROR_INPUT,
                       "%s has more than the limit of %d axes: merge the leading ones with .reshape",
                       npy->path, TG_MAX_RANK);
        npy->shape[npy->rank++] = extent;
        parser->next = end + (*end == 'L'); /* from Python 2 */
        if (!accept(parser, ",") && *parser->next != ')')
            fail_syntax(parser, "comma");
    }
}

static void parse_header(Parser *parser)
{
    bool has_order = false, has_shape = false;
    expect(parser, "{");
    while (!accept(parser, "}")) {
        const char *key = parse_string(parser);
        expect(parser, ":");
        if (strcmp(key, "descr") == 0) {
            parse_descr(parser);
        } else if (strcmp(key, "shape") == 0) {
            parse_shape(parser);
            has_shape = true;
        } else if (strcmp(key, "fortran_order") == 0) {
            parser->npy->fortran_order = accept(parser, "True");
            if (!parser->npy->fortran_order)
                expect(parser, "False");
            has_order = true;
        } else {
            fail_syntax(parser, "known key");
        }
        if (!accept(parser, ",") && *parser->next != '}')
            fail_syntax(parser, "comma");
    }
    if (!parser->npy->kind || !has_order || !has_shape)
        fail_syntax(parser, "descr, fortran_order or shape");
}

/* ---- Reading ---- */

static void read_bytes(Arena *arena, const char *path, FILE *stream, void *bytes, size_t size)
{
    if (fread(bytes, 1, size, stream) == size)
        return;
    if (ferror(stream))
        arena_fail(arena, TG_ERROR_INPUT, "cannot read %s: %s", path, strerror(errno));
    arena_fail(arena, TG_ERROR_INPUT, "%s is cut short: save or copy it again", path);
}

static const char *read_header(Arena *arena, const char *path, FILE *stream)
{
    unsigned char magic[MAGIC_BYTES] = {0}, version[2], length[4] = {0};
    if (fread(magic, 1, sizeof magic, stream) != sizeof magic || memcmp(magic, MAGIC, sizeof magic) != 0)
        arena_fail(arena, TG_ERROR_INPUT, "%s is %s: save the array with numpy.save", path,
                   memcmp(magic, "PK", 2) == 0 ? "an archive, such as a .npz or a PyTorch file"
                                               : "not a .npy file");
    read_bytes(arena, path, stream, version, sizeof version);
    if (version[0] < 1 || version[0] > 3)
        arena_fail(arena, TG_ERROR_INPUT, "%s is a .npy file of version %d, and tilegen reads 1 to 3", path,
                   version[0]);
    read_bytes(arena, path, stream, length, version[0] == 1 ? 2 : 4);
    size_t size = length[0] | length[1] << 8 | length[2] << 16 | (size_t)length[3] << 24;
    if (size > MAX_HEADER_BYTES)
        arena_fail(arena, TG_ERROR_INPUT, "%s has a header of %zu bytes, over the limit of %d: save it again",
                   path, size, MAX_HEADER_BYTES);
    char *header = arena_alloc(arena, size + 1, 1);
    read_bytes(arena, path, stream, header, size);
    return header;
}

/* Negative for a pipe. */
static off_t bytes_left(FILE *stream)
{
    off_t here = ftello(stream);
    if (here < 0 || fseeko(stream, 0, SEEK_END) != 0)
        return -1;
    off_t end = ftello(stream);
    return fseeko(stream, here, SEEK_SET) == 0 ? end - here : -1;
}

static void swap_bytes(unsigned char *items, size_t bytes, size_t item_bytes)
{
    for (unsigned char *item = items; item < items + bytes; item += item_bytes)
        for (size_t low = 0, high = item_bytes - 1; low < high; low++, high--) {
            unsigned char byte = item[low];
            item[low] = item[high];
            item[high] = byte;
        }
}

Npy npy_read(Arena *arena, const char *path, FILE *stream)
{
    Npy npy = {.path = path};
    Parser parser = {.arena = arena, .npy = &npy, .next = read_header(arena, path, stream)};
    parse_header(&parser);
    double size = npy.item_bytes, left = (double)bytes_left(stream);
    for (int axis = 0; axis < npy.rank; axis++)
        size *= (double)npy.shape[axis];
    if (left >= 0 ? size != left : size > 0x1p53)
        arena_fail(arena, TG_ERROR_INPUT, "%s holds %.0f bytes of data, but its shape %s needs %.0f: %s",
                   path, fmax(left, 0), shape_text(arena, npy.rank, npy.shape), size,
                   size > left ? "save or copy it again" : "save one array to a file");
    npy.items = tensor_new(arena, TG_I8, 1, &(int64_t){(int64_t)size}).data;
    read_bytes(arena, path, stream, npy.items, (size_t)size);
    if (parser.swapped)
        swap_bytes(npy.items, (size_t)size, (size_t)npy.item_bytes);
    return npy;
}

/* ---- Converting ---- */

tg_type npy_type(const Npy *npy)
{
    return kinds[find_kind(npy)].type;
}

/* For the kinds whose bits are none of our types'. */
static double load_foreign(const Npy *npy, int64_t index)
{
    const void *items = npy->items;
    if (npy->kind == 'f')
        return (double)((const long double *)items)[index];
    if (npy->kind == 'i')
        return ((const int16_t *)items)[index];
    if (npy->item_bytes == 1)
        return npy->kind == 'b' ? npy->items[index] != 0 : npy->items[index];
    if (npy->item_bytes == 2)
        return ((const uint16_t *)items)[index];
    return npy->item_bytes == 4 ? ((const uint32_t *)items)[index] : (double)((const uint64_t *)items)[index];
}

/* The type of ours that has the items' bits, if any. */
static tg_type stored_type(Arena *arena, const Npy *npy, tg_type wanted)
{
    if (npy->kind != 'V')
        return kinds[find_kind(npy)].same_bits ? npy_type(npy) : TG_TYPE_DEFAULT;
    if (npy->item_bytes == 2 ? wanted != TG_BF16 : wanted != TG_E4M3 && wanted != TG_E5M2)
        arena_fail(
            arena, TG_ERROR_INPUT,
            "%s holds raw %d-byte items, which are read only as %s: ask for that type, or save the array "
            "with .astype('float32')",
            npy->path, npy->item_bytes, npy->item_bytes == 2 ? "bf16" : "e4m3 or e5m2");
    return wanted;
}

/* Where the element at a row-major index lies in the file. */
static int64_t item_index(const Npy *npy, int64_t index)
{
    if (!npy->fortran_order)
        return index;
    int64_t item = 0;
    for (int axis = npy->rank - 1; axis >= 0; axis--) {
        item = item * npy->shape[axis] + index % npy->shape[axis];
        index /= npy->shape[axis];
    }
    return item;
}

Tensor npy_convert(Arena *arena, const Npy *npy, tg_type type, int64_t *overflows)
{
    tg_type stored = stored_type(arena, npy, type);
    bool same_bits = stored == (type == TG_TF32 ? TG_F32 : type);
    *overflows = 0;
    if (same_bits && !npy->fortran_order) {
        Tensor tensor = {.type = type, .rank = npy->rank, .data = npy->items};
        memcpy(tensor.shape, npy->shape, sizeof tensor.shape);
        return tensor;
    }
    Tensor tensor = tensor_new(arena, type, npy->rank, npy->shape);
    double largest = element_largest(type);
    int size = type_bytes(type);
    for (int64_t index = 0, count = tensor_count(&tensor); index < count; index++) {
        int64_t item = item_index(npy, index);
        if (same_bits) {
            memcpy((char *)tensor.data + index * size, npy->items + item * size, (size_t)size);
            continue;
        }
        double value = stored ? element_load(stored, npy->items, item) : load_foreign(npy, item);
        if (!type_is_float(type) && element_round(type, value) != rint(value))
            arena_fail(arena, TG_ERROR_INPUT,
                       "%s holds %.10g, and %s ends at %.10g and %.10g: scale the data, or use a float type",
                       npy->path, value, type_name(type), element_round(type, -INFINITY), largest);
        if (type_is_float(type) && fabs(value) > largest && (isfinite(value) || size == 1))
            ++*overflows;
        element_store(type, tensor.data, index, value);
    }
    return tensor;
}

/* ---- Writing ---- */

Text npy_prepare(Arena *arena, Tensor *tensor)
{
    tg_type type = tensor->type;
    if (type == TG_BF16 || type_is_fp8(type)) {
        Tensor wide = tensor_new(arena, TG_F32, tensor->rank, tensor->shape);
        for (int64_t index = 0, count = tensor_count(tensor); index < count; index++)
            ((float *)wide.data)[index] = (float)element_load(type, tensor->data, index);
        *tensor = wide;
    }
    int size = type_bytes(tensor->type);
    const char *dictionary = arena_format(arena, "{'descr': '%c%c%d', 'fortran_order': False, 'shape': %s, }",
                                          size == 1 ? '|' : HOST_ORDER, type_is_float(type) ? 'f' : 'i', size,
                                          shape_text(arena, tensor->rank, tensor->shape));
    int start = MAGIC_BYTES + 4;
    int length = (int)round_up(start + (int64_t)strlen(dictionary) + 1, HEADER_ALIGNMENT) - start;
    Text header = text_new(arena);
    text_add(&header, MAGIC);
    text_append(&header, (char[]){1, 0, (char)(length & 0xFF), (char)(length >> 8)}, 4);
    text_format(&header, "%-*s\n", length - 1, dictionary);
    return header;
}
