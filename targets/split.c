// Spends 60%, 30% and 10% of its time in three functions. Usage: split [THREADS]
#include <pthread.h>
#include <stdlib.h>

#include "target.h"

static APART void sixty(uint64_t unit) {
    KEEP(burn(6 * unit)); // @sixty
}

static APART void thirty(uint64_t unit) {
    KEEP(burn(3 * unit)); // @thirty
}

static APART void ten(uint64_t unit) {
    KEEP(burn(unit)); // @ten
}

static APART void *work(void *forever) {
    while (forever) {
        sixty(20000);
        thirty(20000);
        ten(20000);
    }
    return NULL;
}

int main(int argc, char **argv) {
    for (int threads = argc > 1 ? atoi(argv[1]) : 1; threads > 1; threads--) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, work, argv) != 0) {
            perror("pthread_create"); // @dead
            return 1;
        }
    }
    ready();
    return work(argv) != NULL;
}
