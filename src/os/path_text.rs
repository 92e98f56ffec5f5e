//! Paths as text. A path is bytes, so each byte that is not UTF-8 is written as `\xE9`, which a
//! person can read and from which the path can be had again.

use std::ffi::OsString;
use std::fmt::Write;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

pub fn encode(path: &[u8]) -> String {
    let mut text = String::with_capacity(path.len());
    for chunk in path.utf8_chunks() {
        text.push_str(chunk.valid());
        for byte in chunk.invalid() {
            _ = write!(text, "\\x{byte:02X}");
        }
    }
    text
}

pub fn decode(text: &str) -> PathBuf {
    let mut pieces = text.split("\\x");
    let mut path = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let byte = piece.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok());
        match byte.filter(|byte| !byte.is_ascii()) {
            Some(byte) => path.extend([byte].iter().chain(&piece.as_bytes()[2..])),
            None => path.extend(b"\\x".iter().chain(piece.as_bytes())),
        }
    }
    OsString::from_vec(path).into()
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStrExt;

    use super::*;

    #[test]
    fn paths_come_back_as_they_were() {
        assert_eq!(encode(b"/caf\xe9/\xc3\xa9.c"), "/caf\\xE9/é.c");
        for path in [&b"/caf\xe9 d/\xff\xfe"[..], b"/a\\x2db\\x", "/é\\xé".as_bytes(), b""] {
            assert_eq!(decode(&encode(path)).as_os_str().as_bytes(), path);
        }
    }
}
