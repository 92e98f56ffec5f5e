// Takes turns with the libraries that it is given: loads one, runs it, unloads it. A single
// library stays loaded. Usage: host LIBRARY...
#include <dlfcn.h>

#include "target.h"

int main(int argc, char **argv) {
    if (argc < 2)
        return 2;
    for (int turn = 0;; turn++) {
        void *library = dlopen(argv[1 + turn % (argc - 1)], RTLD_NOW);
        if (!library) {
            fprintf(stderr, "%s\n", dlerror());
            return 1;
        }
        void (*run)(void) = (void (*)(void))dlsym(library, "run");
        if (turn == 0)
            ready();
        do
            run();
        while (argc == 2);
        dlclose(library);
    }
}
