// Works for 0.2 s of CPU time, and then needs ptrace: for a leak checker, if it is built with one,
// or with -DDEBUGGER to have a child traced. Any other tracer could make that fail.
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "target.h"

static APART void work(void) {
    for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 5;)
        KEEP(burn(100000));
}

int main(void) {
    int status = 0;
    work();
#ifdef DEBUGGER
    if (fork() == 0)
        _exit(ptrace(PTRACE_TRACEME, 0, NULL, NULL) != 0);
    wait(&status);
#endif
    return status != 0;
}
