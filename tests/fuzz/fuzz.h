/* The entry of a fuzz target, called by libFuzzer or by driver.c. It returns 0, and aborts on a fault. */
#ifndef FUZZ_H
#define FUZZ_H

#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#endif
