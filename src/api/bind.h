/* A tile kernel's arguments, matched to its parameters by name. */
#ifndef API_BIND_H
#define API_BIND_H

#include "codegen/signature.h"

/* Refuses whatever breaks a promise that the kernel was compiled on. */
tg_status bind_by_name(const Signature *signature, const tg_arg *args, int arg_count, Bindings *bindings);

#endif
