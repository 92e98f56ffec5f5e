//! Makes a panic on any thread fail the command, though the other threads go on and save what
//! they can.

use std::panic;
use std::sync::OnceLock;

/// The name of the first thread that panicked.
static FIRST: OnceLock<String> = OnceLock::new();

pub fn keep_track() {
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        FIRST.get_or_init(|| std::thread::current().name().unwrap_or("unnamed").to_owned());
        print(info);
    }));
}

/// What to tell the user, if some thread has panicked.
pub fn failure() -> Option<String> {
    let thread = FIRST.get()?;
    Some(format!(
        "the `{thread}` thread crashed, so the results are incomplete; this is a bug in sampcov, \
         please report it with the message above"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_that_nobody_joins_is_a_failure() {
        keep_track();
        let worker = std::thread::Builder::new().name("tables".into()).spawn(|| panic!("a bug"));
        assert!(worker.unwrap().join().is_err());
        assert!(failure().unwrap().starts_with("the `tables` thread crashed"));
    }
}
