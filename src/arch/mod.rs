//! All that depends on the processor. The rest of the crate uses only what is exported here.

#[cfg(not(target_arch = "x86_64"))]
compile_error!("sampcov supports only x86-64");

pub mod address;
mod x86_64;

pub use x86_64::*;
