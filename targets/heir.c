// The main thread exits at once. Another works until there is input, and then runs the command.
// Usage: heir COMMAND...
#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#include "target.h"

static pthread_t main_thread;

static APART void *carry_on(void *argument) {
    char **command = argument;
    pthread_join(main_thread, NULL);
    ready();
    while (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) == 0)
        KEEP(burn(100000));
    execv(command[0], command); // @exec
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t thread;
    main_thread = pthread_self();
    if (argc > 1)
        pthread_create(&thread, NULL, carry_on, argv + 1);
    pthread_exit(NULL);
}
