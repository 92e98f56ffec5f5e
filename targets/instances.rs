//! Functions that rustc turns into several copies each. It is only read, never run.

use std::fmt::{self, Debug, Display, Formatter};
use std::hint::black_box;
use std::pin::pin;
use std::task::{Context, Waker};

#[inline(never)]
fn show<T: Debug>(value: T) { // @generic
    println!("{value:?}");
}

#[inline(never)]
async fn serve( // @async
    count: usize,
) -> usize {
    black_box(count) + 1
}

struct Name;

macro_rules! formats {
    ($($format:ident $text:literal)*) => {$(
        impl $format for Name {
            fn fmt(&self, f: &mut Formatter) -> fmt::Result { f.write_str($text) } // @traits
        }
    )*};
}
formats!(Debug "debug" Display "display");

fn main() {
    let count = std::env::args().count();
    show(count);
    show("text");
    println!("{Name} {Name:?}");
    let answer = black_box(pin!(serve(count))).poll(&mut Context::from_waker(Waker::noop()));
    black_box(answer.is_ready());
    black_box(count.checked_sub(2).map(|n| black_box(n + 1)).unwrap_or_else(|| black_box(0))); // @closures
}
