use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use super::*;
use crate::analysis::diff::Diff;
use crate::analysis::profile::Grouping;
use crate::analysis::{Analysis, Coverage};
use crate::cfg::BlockId;
use crate::recording::fixture::Fixture;
use crate::recording::*;
use crate::report::{self, Format};
use crate::scope::Scope;
use crate::text::notice::Notice;

fn open(bytes: &[u8]) -> Result<Recording, Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    Recording::open(file.path())
}

#[test]
fn a_recording_comes_back_as_it_was() {
    let original = full_recording();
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
    let good = full_recording().encode().unwrap();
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
    let good = full_recording().encode().unwrap();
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
            let merged = Recording::merge([recording.clone(), full_recording()]);
            let [one, both] =
                [recording, merged].map(|it| Analysis::new(Arc::new(it), &Scope::default()));
            Diff::new(&one, &both);
            let format = Format::ALL[opened % Format::ALL.len()];
            report::write(format, &one, &Default::default(), &mut std::io::sink()).unwrap();
        }
    }
    assert!((1_000..9_000).contains(&opened), "{opened} opened");
}

fn sample_path(version: u32) -> PathBuf {
    format!("{}/tests/data/v{version}.sampcov", env!("CARGO_MANIFEST_DIR")).into()
}

#[test]
fn a_file_of_version_1_still_opens() {
    let recording = Arc::new(Recording::open(&sample_path(1)).unwrap());
    let Analysis { coverage, profile, .. } = Analysis::new(recording.clone(), &Scope::default());
    assert_eq!((coverage.totals.lines.covered(), coverage.totals.lines.total), (10, 16));
    let hottest = &profile.hotspots(Grouping::Function)[0];
    assert_eq!((&*hottest.spot.name, hottest.own.samples), ("checksum", 600));
    let run = &recording.runs[0];
    assert_eq!((run.health.lost_samples, run.health.notices.len()), (3, 1));
    assert_eq!((run.history[0].totals.lines.total, run.discoveries[0].block), (16, BlockId(4)));
    assert_eq!(run.watches[0].hit.unwrap().elapsed, Duration::from_secs(4));
    assert_eq!(
        recording.modules[0].trials[&7],
        Trial { hits: 0, waited: 900, period: 40, kind: 3 }
    );
    assert_eq!(recording.scope.exclude, ["vendor"]);
}

#[test]
#[ignore = "adds the sample of a new format version to tests/data"]
fn add_the_sample_of_this_version() {
    let mut file = File::create_new(sample_path(VERSION)).unwrap();
    file.write_all(&full_recording().encode().unwrap()).unwrap();
}

/// Has something in every list.
fn full_recording() -> Recording {
    let mut recording = Fixture::demo().build();
    let totals = Coverage::new(&recording, &Scope::default()).totals;
    let (elapsed, thread) = (Duration::from_secs(4), ThreadId(1));
    let run = &mut recording.runs[0];
    run.health.lost_samples = 3;
    run.health.notices.insert(Notice::new("libc.so.6 has no lines", "install its debug package"));
    run.history.push(Progress { elapsed, totals });
    run.discoveries.push(Discovery { elapsed, module: ModuleIndex(0), block: BlockId(4) });
    run.watches.push(Watch {
        place: "parse.c:7".into(),
        addresses: 1,
        hit: Some(WatchHit { elapsed, thread, stack: StackId(1) }),
        watched: vec![(thread, elapsed)],
        problem: None,
    });
    let module = &mut recording.modules[0];
    let blocks = &module.table.as_ref().unwrap().blocks;
    module.inlined.insert("clamp".into(), vec![blocks[3].start..blocks[3].end()]);
    Arc::make_mut(&mut module.trials)
        .insert(7, Trial { hits: 0, waited: 900, period: 40, kind: 3 });
    Arc::make_mut(&mut module.facts).extend([
        Fact::Called { return_address: blocks[3].end() },
        Fact::Jumped { from: blocks[1].last_instruction(), to: blocks[3].start },
    ]);
    recording.scope.exclude.push("vendor".into());
    recording
}
