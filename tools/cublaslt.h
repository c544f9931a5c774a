/* cuBLASLt, opened at run time, as the peer that `bench` times. */
#ifndef TOOLS_CUBLASLT_H
#define TOOLS_CUBLASLT_H

#include "tools/runner.h"

typedef struct Cublas Cublas;
typedef struct CublasProduct CublasProduct;

Cublas *cublas_open(Cli *cli, const Runner *gpu);

/* Such as "13.0.2". */
const char *cublas_version(const Cublas *cublas);

/* Asks for its best algorithms for a dense problem with no epilogue. If it has none, *count is 0 and the
 * current message says why. */
CublasProduct *cublas_prepare(Cli *cli, const Cublas *cublas, const tg_problem *problem, int *count);

/* Only the problem's pointers are read. */
tg_status cublas_launch(const CublasProduct *product, int algorithm, const tg_problem *problem);

#endif
