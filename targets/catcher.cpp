// Loops that always run five times, though exceptions are caught in their middle.
#include <cstdio>

static void fail_if(bool fails) {
    if (fails) throw 1;
}

int from_callee(int failing) {
    int caught = 0;
    for (int i = 0; i < 5; i++) {
        try {
            fail_if(i == failing);
        } catch (int) {
            caught++;
        }
    }
    return caught;
}

int from_itself(int failing) {
    int caught = 0;
    for (int i = 0; i < 5; i++) {
        try {
            if (i == failing) throw 1;
        } catch (int) {
            caught++;
        }
    }
    return caught;
}

int main() {
    int caught = 0;
    for (int failing = -1; failing < 5; failing++)
        caught += from_callee(failing) + from_itself(failing);
    std::printf("%d\n", caught);
}
