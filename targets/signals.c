// Prints the number of each signal that it gets, and stops itself for each line of its input.
#include "target.h"
#include <signal.h>
#include <unistd.h>

static void announce(int number) {
    char line[] = {'0' + number / 10, '0' + number % 10, '\n'};
    KEEP(write(STDOUT_FILENO, line, sizeof line));
}

int main(void) {
    struct sigaction action = {.sa_handler = announce, .sa_flags = SA_RESTART};
    sigfillset(&action.sa_mask);
    int handled[] = {SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGWINCH, SIGRTMIN, SIGRTMAX};
    for (size_t i = 0; i < sizeof handled / sizeof *handled; i++)
        sigaction(handled[i], &action, NULL);
    printf("ready %d\n", getpid());
    fflush(stdout);
    for (int byte; (byte = getchar()) != EOF;)
        if (byte == '\n') {
            raise(SIGSTOP);
            puts("continued");
            fflush(stdout);
        }
}
