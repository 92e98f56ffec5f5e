//! Functions with tests that are good, weak and missing. Each marker says what becomes of the
//! mutants of its line.

fn is_adult(age: u32) -> bool {
    age >= 18 // @killed
}

fn is_cheap<T: Into<i64>>(price: T) -> bool {
    let price: i64 = price.into();
    price < 100 // @boundary
}

fn add(total: &mut u32, amount: u32) {
    *total += amount; // @killed
}

fn report() {
    println!("added");
}

fn add_twice(total: &mut u32, amount: u32) {
    add(total, amount); // @killed
    add(total, amount); // @killed
    report(); // @printed
}

fn halvings(mut number: u32) -> u64 {
    let mut count = 0;
    while number != 0 { // @endless
        number /= 2;
        count = 1u64.wrapping_add(count);
    }
    count
}

fn never_called(a: u32, b: u32) -> u32 {
    a - b // @unreached
}

fn test_all() {
    let mut total = 0;
    add_twice(&mut total, 2);
    let ages = is_adult(18) && !is_adult(17); // @test
    // Each copy of `is_cheap` kills only some of its mutants.
    assert!(ages && is_cheap(5u8) && !is_cheap(500i32) && total == 4 && halvings(5) == 3);
    std::hint::black_box(never_called as fn(u32, u32) -> u32);
}

fn main() {
    test_all()
}
