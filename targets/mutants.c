// Functions with tests that are good, weak and missing. Each marker says what becomes of the
// mutants of its line.
#include <stdio.h>

static int total;

static int is_adult(int age) {
    if (age >= 18) // @killed
        return 1;  // @killed
    return 0;      // @killed
}

static int is_cheap(int price) {
    return price < 100; // @boundary
}

static void add(int amount) {
    total += amount; // @killed
}

static void add_twice(int amount) {
    add(amount);    // @killed
    add(amount);    // @killed
    puts("added");  // @printed
}

static int halvings(unsigned number) {
    int count = 0;
    while (number != 0) { // @endless
        number /= 2;
        count++; // @killed
    }
    return count; // @killed
}

int never_called(int a, int b) {
    return a - b; // @unreached
}

static int test_all(void) {
    add_twice(2);
    int ages = is_adult(18) == 1 && is_adult(17) == 0; // @test
    return !(ages && is_cheap(5) && !is_cheap(500) && total == 4 && halvings(5) == 3);
}

int main(void) { return test_all(); }
