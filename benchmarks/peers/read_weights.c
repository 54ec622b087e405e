/* The floor under any float32 step: reading every weight once, on the same cores. */
#include <stddef.h>
#include <stdint.h>

uint32_t read_weights(const uint32_t *weights, size_t count, int threads) {
    uint32_t total = 0;
#pragma omp parallel for simd reduction(+ : total) schedule(static) num_threads(threads)
    for (size_t i = 0; i < count; i++) total += weights[i];
    return total;
}
