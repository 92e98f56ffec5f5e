//! From facts to what must have run, and to what probably did. No system calls.

pub mod criteria;
pub mod estimate;
pub mod inference;
