//! Removes duplicates from a list by searching all that it has kept, which is quadratic.

use std::hint::black_box;

struct Visitors<T> {
    seen: Vec<T>,
}

impl<T: PartialEq> Visitors<T> {
    #[inline(always)]
    fn knows(&self, visitor: &T) -> bool {
        self.seen.iter().any(|known| known == visitor) // @search
    }

    #[inline(never)]
    fn add(&mut self, visitor: T) {
        let known = self.knows(&visitor); // @quadratic
        if !known {
            self.seen.push(visitor); // @common
        }
    }
}

#[inline(never)]
fn read_log(lines: u64) -> Vec<u64> {
    (0..lines).map(|line| line * 7919 % 3001).collect()
}

#[inline(never)]
fn complain(count: usize) {
    eprintln!("{count} visitors are more than the log has lines"); // @dead
}

#[inline(never)]
fn count_visitors(log: &[u64]) -> usize {
    let mut visitors = Visitors { seen: Vec::new() };
    for &visitor in log {
        visitors.add(visitor); // @common
    }
    visitors.seen.len()
}

fn main() {
    println!("ready");
    loop {
        let log = read_log(black_box(4000));
        let count = count_visitors(&log);
        if count > log.len() {
            complain(count); // @dead
        }
    }
}
