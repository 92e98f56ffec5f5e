//! Values to compressed bytes and back: postcard inside zstd.

use serde::Serialize;
use serde::de::DeserializeOwned;

const LEVEL: i32 = 3;

/// Why bytes do not hold the value that they should.
#[derive(Debug, thiserror::Error)]
pub enum Malformed {
    #[error("{0}")]
    Invalid(&'static str),
    #[error("it unpacks to more than the limit")]
    TooLarge,
    #[error("it cannot be understood without its section {0:?}")]
    Unknown(String),
}

pub const CUT_SHORT: Malformed = Malformed::Invalid("it is cut short");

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

/// Appends the bytes after their length.
pub fn put_part(out: &mut Vec<u8>, part: &[u8]) {
    out.extend((part.len() as u32).to_le_bytes());
    out.extend_from_slice(part);
}

/// Takes what `put_part` appended from the front of `bytes`.
pub fn take_part<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8], Malformed> {
    let size = take_u32(bytes).ok_or(CUT_SHORT)?;
    bytes.split_off(..size as usize).ok_or(CUT_SHORT)
}

pub fn take_u32(bytes: &mut &[u8]) -> Option<u32> {
    Some(u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?))
}
