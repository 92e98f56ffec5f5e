//! Lets a test that measures shares of time have the machine to itself.

use std::any::Any;
use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::sync::{PoisonError, RwLock};

static MACHINE: RwLock<()> = RwLock::new(());

thread_local! {
    /// A test locks only once, since a second read would wait behind a waiting writer.
    static HELD: RefCell<Option<Weak<dyn Any>>> = const { RefCell::new(None) };
}

/// The right to use the processors, until it is dropped.
#[must_use]
pub struct Turn(Rc<dyn Any>);

/// Waits until no other test runs a compiler, a target or sampcov. Call it first in a test.
pub fn alone() -> Turn {
    assert!(held().is_none(), "`alone` must come before any sandbox or target");
    hold(Rc::new(MACHINE.write().unwrap_or_else(PoisonError::into_inner)))
}

pub fn shared() -> Turn {
    held().unwrap_or_else(|| hold(Rc::new(MACHINE.read().unwrap_or_else(PoisonError::into_inner))))
}

fn held() -> Option<Turn> {
    HELD.with_borrow(|held| held.as_ref()?.upgrade()).map(Turn)
}

fn hold(guard: Rc<dyn Any>) -> Turn {
    HELD.set(Some(Rc::downgrade(&guard)));
    Turn(guard)
}
