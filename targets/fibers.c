// Works on a stack of its own, under a return address that no call put there.
// Usage: fibers function|stale|label|anonymous|zero
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "target.h"

enum { SIZE = 1 << 16 };

static volatile int broken;

static APART void work(void) {
    KEEP(burn(1000000));
}

static APART void fiber(void) {
    for (;;)
        work(); // @common
}

APART void complain(void) {
    abort();
}

// Built without padding, `finish` starts at the return address of the call that ends `refuse`.
APART __attribute__((noreturn)) void refuse(void (*how)(void)) {
    how(); // @dead
    __builtin_unreachable();
}

APART void finish(void) {
    exit(broken);
}

// Gives the address of a label inside itself, as Boost.Context does.
void *exit_label(void);
// Holds a call that never runs. Nothing marks the address after it.
void unmarked(void);
__asm__(".text\n"
        "exit_label: .cfi_startproc; lea 1f(%rip), %rax; ret; 1: ud2; .cfi_endproc\n"
        ".type unmarked, @function\n"
        "unmarked: .cfi_startproc; call *%rax; ret; .cfi_endproc; .size unmarked, . - unmarked");

int main(int argc, char **argv) {
    if (argc != 2)
        return 2;
    if (broken)
        refuse(complain);
    // Nothing can be read above the stack, so nothing there shows the return address to be false.
    char *stack = mmap(NULL, 2 * SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(stack, SIZE, PROT_READ | PROT_WRITE);
    void **top = (void **)(stack + SIZE) - (strcmp(argv[1], "stale") == 0 ? 3 : 1);
    if (strcmp(argv[1], "function") == 0 || strcmp(argv[1], "stale") == 0)
        *top = finish;
    else if (strcmp(argv[1], "label") == 0)
        *top = exit_label();
    else if (strcmp(argv[1], "anonymous") == 0)
        *top = (char *)unmarked + 2;
    // What lies above looks like one more caller, as the remains of an earlier fiber could.
    if (strcmp(argv[1], "stale") == 0)
        top[2] = __builtin_return_address(0);
    ready();
    __asm__ volatile("mov %0, %%rsp; jmp *%1" : : "r"(top), "r"(fiber) : "memory");
}
