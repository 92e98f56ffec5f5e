//! Functions whose coverage by each criterion is worked out by hand in tests/live/exact/criteria.rs.
//! Given an argument, it repeats its calls for ever.

fn five(a: bool, b: bool, c: bool, d: bool, e: bool) -> u32 {
    if (((a || b) && c) || d) && e {
        return 1;
    }
    0
}

fn value(a: u32, b: u32) -> bool {
    a > 0 && b == 0
}

fn sum(numbers: &[u32], n: usize) -> u32 {
    let mut total = 0;
    for i in 0..n {
        total += numbers[i] / numbers[0];
    }
    total
}

fn stops(mut n: u32, stop: u32) {
    while n > 0 && n < 99 {
        if n == stop {
            break;
        }
        n -= 1;
    }
}

fn moves(text: String, really: bool) {
    if really {
        drop(text);
    }
}

fn calls() -> u32 {
    for bits in [0b10101, 0b01101, 0b10011, 0b10100, 0b10001, 0b00101] {
        let [e, d, c, b, a] = [1, 2, 4, 8, 16].map(|bit| bits & bit != 0);
        five(a, b, c, d, e);
    }
    _ = (value(1, 0), value(0, 0));
    _ = (stops(0, 7), stops(9, 8));
    moves(String::new(), true);
    sum(&[1; 5], 2) + sum(&[1; 5], 5)
}

fn main() {
    if std::env::args().count() > 1 {
        println!("ready");
        loop {
            calls();
        }
    }
    println!("{}", calls());
}
