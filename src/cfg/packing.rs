//! Values to compressed bytes and back: postcard inside zstd.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};

const LEVEL: i32 = 3;

/// Why bytes do not hold the value that they should.
#[derive(Debug, thiserror::Error)]
pub enum Malformed {
    #[error("{0}")]
    Invalid(&'static str),
    #[error("it unpacks to more than the limit")]
    TooLarge,
}

pub fn require(holds: bool, problem: &'static str) -> Result<(), Malformed> {
    if holds { Ok(()) } else { Err(Malformed::Invalid(problem)) }
}

pub fn pack(value: &impl Serialize) -> Vec<u8> {
    let plain = postcard::to_stdvec(value).expect("every sequence has a known length");
    zstd::bulk::compress(&plain, LEVEL).expect("the buffer has zstd's own bound")
}

/// The size that packed bytes claim to have when unpacked.
pub fn unpacked_size(bytes: &[u8]) -> Option<u64> {
    zstd::zstd_safe::get_frame_content_size(bytes).ok()?
}

/// Takes the unpacked size from `room`, before anything is allocated.
pub fn unpack<T: DeserializeOwned>(bytes: &[u8], room: &mut u64) -> Result<T, Malformed> {
    const GARBLED: Malformed = Malformed::Invalid("a part of it does not decompress");
    let size = unpacked_size(bytes).ok_or(GARBLED)?;
    *room = room.checked_sub(size).ok_or(Malformed::TooLarge)?;
    let plain = zstd::bulk::decompress(bytes, size as usize).map_err(|_| GARBLED)?;
    postcard::from_bytes(&plain).map_err(|_| Malformed::Invalid("a part of it does not decode"))
}

/// Writes a hashed set or map in order, so that equal values give equal bytes, and fewer of them.
pub fn in_order<T: Ord + Serialize, S: Serializer>(
    items: impl IntoIterator<Item = T>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let mut items = Vec::from_iter(items);
    items.sort_unstable();
    items.serialize(serializer)
}

pub fn shared_in_order<'a, C, S: Serializer>(
    items: &'a Arc<C>,
    serializer: S,
) -> Result<S::Ok, S::Error>
where
    &'a C: IntoIterator<Item: Ord + Serialize>,
{
    in_order(&**items, serializer)
}
