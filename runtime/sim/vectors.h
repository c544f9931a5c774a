/* Hot loops, compiled a second time for wide vectors. target_clones would do, but its resolvers run before
 * ThreadSanitizer is ready. */
#ifndef RUNTIME_SIM_VECTORS_H
#define RUNTIME_SIM_VECTORS_H

#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* Starts the definition of a static function that returns nothing. */
#ifdef __x86_64__
#define VECTORIZED(name, parameters, arguments)                                                              \
    ALWAYS_INLINE void name##_body parameters;                                                               \
    __attribute__((target("avx2,fma"))) static void name##_wide parameters                                   \
    {                                                                                                        \
        name##_body arguments;                                                                               \
    }                                                                                                        \
    static void name parameters                                                                              \
    {                                                                                                        \
        if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))                                 \
            name##_wide arguments;                                                                           \
        else                                                                                                 \
            name##_body arguments;                                                                           \
    }                                                                                                        \
    ALWAYS_INLINE void name##_body parameters
#else
#define VECTORIZED(name, parameters, arguments) static void name parameters
#endif

#endif
