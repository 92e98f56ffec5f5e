use std::fs;

use super::*;
use crate::analysis::Analysis;
use crate::fixture::Fixture;
use crate::scope::Scope;

fn open(bytes: &[u8]) -> Result<Recording, Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    Recording::open(file.path())
}

#[test]
fn a_recording_comes_back_as_it_was() {
    let original = Fixture::demo().build();
    let bytes = original.encode().unwrap();
    let opened = open(&bytes).unwrap();
    assert_eq!(opened.encode().unwrap(), bytes);
    assert_eq!(opened.runs[0].samples, original.runs[0].samples);
    assert_eq!(opened.modules[0].facts, original.modules[0].facts);
    let [a, b] = [&opened, &original].map(|it| it.modules[0].table.as_deref().unwrap());
    assert_eq!((&a.blocks, &a.functions, &a.lines), (&b.blocks, &b.functions, &b.lines));
    assert_eq!((&a.successors, &a.statements, &a.files), (&b.successors, &b.statements, &b.files));
}

#[test]
fn each_kind_of_bad_file_has_its_own_error() {
    let good = Fixture::demo().build().encode().unwrap();
    assert!(matches!(open(b""), Err(Error::NotARecording { .. })));
    assert!(matches!(open(b"PERFILE2 and so on"), Err(Error::NotARecording { .. })));
    let mut newer = good.clone();
    newer[MAGIC.len()] = 2;
    assert!(matches!(open(&newer), Err(Error::Newer { version: 2, .. })));
    for at in MAGIC.len() + 4..good.len() {
        let mut flipped = good.clone();
        flipped[at] ^= 4;
        assert!(Reader::default().decode(&flipped).is_err(), "byte {at} changed");
        assert!(Reader::default().decode(&good[..at]).is_err(), "cut at {at}");
    }
}

#[test]
fn a_file_over_the_limit_is_refused_unread() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, join(&[])).unwrap();
    file.as_file().set_len(SIZE_LIMIT + 1).unwrap();
    assert!(matches!(Recording::open(file.path()), Err(Error::TooLarge { .. })));
    let packed = packing::pack(&vec![0u8; 100]);
    assert!(matches!(packing::unpack::<Vec<u8>>(&packed, &mut 99), Err(Malformed::TooLarge)));
}

/// Changes the unpacked bytes and mends the checksum, so that only validation stands in the way.
#[test]
fn no_corruption_makes_a_later_stage_panic() {
    let good = Fixture::demo().build().encode().unwrap();
    let parts = split(&good).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let mut opened = 0;
    for _ in 0..10_000 {
        let victim = random.usize(..2);
        let mut plain = zstd::decode_all(parts[victim]).unwrap();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..plain.len());
            match random.u8(..8) {
                0 => drop(plain.remove(at)),
                1 => drop(plain.splice(at..at, vec![0xff; random.usize(1..10)])),
                2 => plain[at] = random.u8(..),
                _ => plain[at] = plain[at].wrapping_add_signed(random.i8(-2..=2)),
            }
        }
        let packed = zstd::bulk::compress(&plain, 1).unwrap();
        let mut parts = parts.clone();
        parts[victim] = &packed;
        if let Ok(recording) = Reader::default().decode(&join(&parts)) {
            opened += 1;
            Analysis::new(Arc::new(recording), &Scope::default());
        }
    }
    assert!((1_000..9_000).contains(&opened), "{opened} opened");
}
