// Functions that the compiler turns into several copies each. It is only read, never run.
#include <coroutine>

#include "target.h"

volatile int sink;

// Has a copy of its own that nothing calls, and is inlined into two others.
__attribute__((always_inline)) void clamp(int value) { // @clamp
    if (value > sink) // @test
        puts("high"); // @high
    sink = value; // @after
}

static inline __attribute__((always_inline)) void only_inlined() { puts("inlined"); }

APART void first(int value) {
    clamp(value);
    only_inlined();
    KEEP(value);
}

APART void second(int value) {
    clamp(value * 3);
    KEEP(value);
}

template <typename T> APART T twice(T value) { return value + value + sink; }

#define PAIR APART void left() { sink = 1; } APART void right() { sink = 2; }
PAIR

template <typename A, typename B> APART void both(A a, B b) { a(); b(); }

struct Task {
    struct promise_type {
        Task get_return_object() { return {}; }
        std::suspend_never initial_suspend() { return {}; }
        std::suspend_never final_suspend() noexcept { return {}; }
        void return_void() {}
        void unhandled_exception() {}
    };
};

APART Task produce(int value) { // @coroutine
    sink = value;
    co_await std::suspend_always{};
    sink = value + 1;
}

int main(int count, char **) {
    first(count);
    second(count);
    sink = twice(count) + twice(count * 0.5);
    both([] { sink = 3; }, [] { sink = 4; }); // @lambdas
    produce(count);
}
