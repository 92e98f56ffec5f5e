// Two threads hand a byte back and forth, and do a little work each time.
#include <pthread.h>
#include <unistd.h>

#include "target.h"

static int there[2], back[2];

static APART void work(void) {
    KEEP(burn(5000)); // @common
}

static void *play(int from, int to) {
    for (char ball; read(from, &ball, 1) == 1 && (work(), write(to, &ball, 1) == 1);) {}
    return NULL;
}

static void *opponent(void *unused) {
    return play(there[0], back[1]);
}

int main(void) {
    pthread_t thread;
    if (pipe(there) || pipe(back) || write(there[1], "", 1) != 1)
        return 1;
    pthread_create(&thread, NULL, opponent, NULL);
    ready();
    play(back[0], there[1]);
}
