// Runs the same bytecode over and over through two interpreters. Between them they have each kind of
// control flow that C compiles to: jump tables, computed gotos, cold parts, tail calls, calls through
// pointers, and calls that never return or return twice.
#include <setjmp.h>
#include <stdlib.h>

#include "target.h"

enum { PUSH, ADD, SUB, MUL, DIV, NEGATE, COPY, SWAP, DROP, SKIP_IF_ZERO, APPLY, DUMP, HALT, STOP };

static jmp_buf recovery;
static volatile long faults, oddities, results;

static APART __attribute__((noreturn)) void fail(int code) {
    faults++; // @throw
    longjmp(recovery, code);
}

static APART __attribute__((cold)) void note_oddity(long value) {
    oddities += value; // @cold
}

static APART long is_even(long n);
static APART long is_odd(long n) { return n == 0 ? 0 : is_even(n - 1); }
static APART long is_even(long n) { return n == 0 ? 1 : is_odd(n - 1); }
static APART long twice(long n) { return n + n; }
static APART long cube(long n) { return n * n * n; } // @dead
static long (*volatile functions[])(long) = {is_even, twice, cube};

static APART long apply(int function, long value) {
    if (value > 1000)
        return twice(value);
    return functions[function](value);
}

static APART long by_switch(const unsigned char *code) {
    long stack[16], *top = stack;
    for (;;) {
        switch (*code++) {
        case PUSH: *++top = *code++; break;
        case NEGATE: *top = -*top; __attribute__((fallthrough));
        case ADD: top--, top[0] += top[1]; break;
        case SUB: top--, top[0] -= top[1]; break;
        case MUL: top--, top[0] *= top[1]; break;
        case DIV:
            if (*top == 0)
                fail(1);
            top--, top[0] /= top[1];
            break;
        case COPY: top++, top[0] = top[-1]; break;
        case DROP: top--; break;
        case SKIP_IF_ZERO: code += *top == 0 ? 2 : 0; break;
        case APPLY: *top = apply(*code++, *top); break;
        case DUMP: printf("%ld\n", *top); break; // @dead
        case HALT: abort(); // @dead
        case STOP: return *top;
        default: __builtin_unreachable();
        }
        if (*top == 77)
            note_oddity(*top), top[0]++;
    }
}

static APART long by_goto(const unsigned char *code) {
    static const void *const labels[] = {
        &&push, &&add, &&other, &&mul, &&other, &&other, &&copy,
        &&swap, &&other, &&other, &&call, &&other, &&other, &&stop,
    };
    long stack[16], *top = stack, held;
#define NEXT goto *labels[*code++]
    NEXT;
push: *++top = *code++; NEXT;
copy: top++, top[0] = top[-1];
add: top--, top[0] += top[1]; NEXT;
mul: top--, top[0] *= top[1]; NEXT;
swap: held = top[0], top[0] = top[-1], top[-1] = held; NEXT; // @dead
call: *top = apply(*code++, *top); NEXT;
other: fail(2);
stop: return *top;
}

int main(void) {
    static const unsigned char programs[][16] = {
        {PUSH, 7, PUSH, 11, MUL, COPY, ADD, STOP},
        {PUSH, 9, APPLY, 0, SKIP_IF_ZERO, PUSH, 3, SKIP_IF_ZERO, DUMP, DUMP, STOP},
        {PUSH, 200, PUSH, 200, MUL, APPLY, 2, PUSH, 4, DIV, STOP},
        {PUSH, 5, APPLY, 1, PUSH, 0, DIV, STOP},
        {PUSH, 8, APPLY, 0, SKIP_IF_ZERO, PUSH, 2, NEGATE, PUSH, 1, SUB, STOP},
    };
    ready();
    for (volatile unsigned turn = 0;; turn++) {
        if (setjmp(recovery))
            continue; // @catch
        results += (turn % 2 ? by_goto : by_switch)(programs[turn % 5]);
    }
}
