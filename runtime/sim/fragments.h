/* How mma and wgmma spread matrices over the registers of a warp. */
#ifndef RUNTIME_SIM_FRAGMENTS_H
#define RUNTIME_SIM_FRAGMENTS_H

#include "runtime/sim/machine.h"
#include "runtime/sim/tensor_core.h"

/* The launch's product, set to the running instruction's n, k and types. Faults if no tensor core has them.
 */
MatrixProduct *product_begin(Warp *warp, int m, PtxType a_type, PtxType b_type, PtxType c_type);
void product_finish(Warp *warp, MatrixUnit unit);

void fragment_read_a(const Warp *warp, int operand, MatrixProduct *product);
void fragment_read_c(const Warp *warp, int operand, MatrixProduct *product);
void fragment_write_c(Warp *warp, int operand, const MatrixProduct *product);

#endif
