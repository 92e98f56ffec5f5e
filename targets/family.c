// A parent that only waits, with a worker from the start. A line of input makes it start a thread,
// fork a second worker, and fork a third that runs the given command. Usage: family COMMAND...
// Every member ends when the parent does.
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "target.h"

static APART void first_worker(void) {
    for (;;)
        KEEP(burn(10000)); // @first
}

static APART void later_worker(void) {
    for (;;)
        KEEP(burn(20000)); // @later
}

static APART void *later_thread(void *unused) {
    for (;;)
        KEEP(burn(30000));
    return unused;
}

static int is_child(void) {
    return fork() == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0;
}

int main(int argc, char **argv) {
    if (is_child())
        first_worker();
    ready();
    if (getchar() == EOF)
        return 0;
    if (is_child())
        later_worker();
    if (argc > 1 && is_child())
        return execv(argv[1], argv + 1);
    pthread_t thread;
    pthread_create(&thread, NULL, later_thread, NULL);
    pause();
}
