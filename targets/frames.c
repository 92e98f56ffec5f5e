// Works under a kind of frame that is hard to unwind. Usage: frames KIND
#define _GNU_SOURCE
#include <alloca.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include "target.h"

static APART void work(void) {
    KEEP(burn(1000000));
}

static APART void in_vdso(void) {
    struct timespec now;
    KEEP(clock_gettime(CLOCK_MONOTONIC, &now));
}

// Points a stub's slot in the GOT at the stub itself, which then spins.
static APART void in_plt(void) {
    char *stub;
    __asm__("lea getppid@PLT(%%rip), %0" : "=r"(stub));
    char *jump = memmem(stub, 16, "\xff\x25", 2);
    int32_t distance;
    memcpy(&distance, jump + 2, sizeof distance);
    memcpy(jump + 6 + distance, &stub, sizeof stub);
    KEEP(stub);
    KEEP(getppid());
}

static APART void handler(int number) {
    work();
    KEEP(number);
}

static APART void interrupted(void) {
    signal(SIGUSR1, handler);
    KEEP(raise(SIGUSR1));
}

// With both an over-aligned and a variable-sized local, gcc's CFI reads the base from memory.
static APART void realigned(void) {
    static volatile size_t size = 100;
    _Alignas(128) char aligned[128];
    char *variable = alloca(size);
    work();
    KEEP(aligned);
    KEEP(variable);
}

static APART void in_coroutine(void) {
    static char stack[1 << 16];
    ucontext_t caller, coroutine;
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, work, 0);
    swapcontext(&caller, &coroutine);
}

// The generated code keeps a frame pointer, as that of JIT compilers does.
static APART void in_jit(void) {
    // push rbp; mov rbp, rsp; 1: dec rdi; jnz 1b; pop rbp; ret
    static const char code[] = "\x55\x48\x89\xe5\x48\xff\xcf\x75\xfb\x5d\xc3";
    static void *page;
    if (!page) {
        page = mmap(NULL, sizeof code, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memcpy(page, code, sizeof code);
        mprotect(page, sizeof code, PROT_READ | PROT_EXEC);
        char path[32];
        snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
        FILE *map = fopen(path, "w");
        fprintf(map, "%lx %zx jitted countdown\n", (unsigned long)page, sizeof code);
        fclose(map);
    }
    ((void (*)(long))page)(1000000);
    KEEP(page);
}

static APART void asleep(void) {
    KEEP(pause());
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } kinds[] = {
        {"vdso", in_vdso},        {"plt", in_plt},             {"signal", interrupted},
        {"realigned", realigned}, {"coroutine", in_coroutine}, {"jit", in_jit},
        {"asleep", asleep},
    };
    for (size_t kind = 0; argc == 2 && kind < sizeof kinds / sizeof *kinds; kind++) {
        if (strcmp(argv[1], kinds[kind].name) == 0) {
            ready();
            for (;;)
                kinds[kind].run();
        }
    }
    return 2;
}
