/* Named arguments as callers give them, to an epilogue or to a tile kernel. */
#ifndef API_ARG_H
#define API_ARG_H

#include "base/error.h"

/* No tensor may span more, so that no offset in it overflows. */
#define MAX_SPAN_BYTES (INT64_C(1) << 60)

/* Copies and checks each by itself. Dense strides are worked out, and tf32 becomes f32. */
tg_status args_read(tg_arg *own, int capacity, const tg_arg *given, int count);

/* From a checked tensor's first element to the end of its last; 0 if it is empty, -1 past MAX_SPAN_BYTES. */
int64_t tensor_span_bytes(const tg_arg *tensor);

/* Refuses a tensor that has elements but no address. */
tg_status tensor_check_present(const tg_arg *tensor);

/* Refuses a tensor that is too long or whose address is not that of an element. */
tg_status tensor_check_placement(const tg_arg *tensor);

/* Refuses an output unless each axis steps over all the finer ones, so that no element is written twice. */
tg_status tensor_check_writable(const tg_arg *tensor);

#endif
