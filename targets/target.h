// What the C and C++ targets share.
#pragma once

#include <stdint.h>
#include <stdio.h>

// Keeps a function whole and under its own name.
#if defined(__clang__)
#define APART __attribute__((noinline))
#else
#define APART __attribute__((noipa))
#endif

// Makes the compiler compute a value here. After a call, it also prevents a tail call.
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

static inline void ready(void) {
    puts("ready");
    fflush(stdout);
}

// Takes the same time for each round, and touches no memory.
static inline __attribute__((always_inline)) uint64_t burn(uint64_t rounds) {
    uint64_t state = rounds;
    while (rounds--) {
        state = (state ^ state >> 29) * 0x9e3779b97f4a7c15u + 1; // @burn
        KEEP(state);
    }
    return state;
}
