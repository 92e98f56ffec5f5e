// A switch in a cold part, whose cases jump back into the middle of the function's hot part.
#include "target.h"

static volatile int total;

APART void add(int amount) { total += amount; }
APART __attribute__((cold)) void complain(int amount) { total -= amount; }

APART int enter(int which, int sign) {
    if (sign < 0) {
        complain(sign);
        switch (which) {
        case 0: add(1); __attribute__((fallthrough));
        case 1: goto first;
        case 2: goto second;
        case 3: goto third;
        case 4: goto fourth;
        case 5: return 9;
        }
    }
    add(7);
first: add(8);
second: add(9);
third: add(10);
fourth: add(11);
    return 0;
}

int main(void) {
    ready();
    for (unsigned turn = 0;; turn++)
        KEEP(enter(2 + turn % 4, -1));
}
