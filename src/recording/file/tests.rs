use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::v2::section::{self, Entry, Importance};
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

fn sections(file: &[u8]) -> Vec<Entry<'_>> {
    section::split(&file[HEADER_SIZE..file.len() - 4]).unwrap()
}

fn concatenate(sections: &[Entry]) -> Vec<u8> {
    let mut bytes = Vec::new();
    sections.iter().for_each(|entry| entry.write(&mut bytes));
    bytes
}

fn join(sections: &[Entry]) -> Vec<u8> {
    with_checksum([header(), concatenate(sections)].concat())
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
    newer[MAGIC.len()] = 3;
    assert!(matches!(open(&newer), Err(Error::Newer { version: 3, .. })));
    for at in HEADER_SIZE..good.len() {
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
    let mut random = fastrand::Rng::with_seed(1);
    let mut opened = 0;
    for _ in 0..10_000 {
        let mut sections = sections(&good);
        let victim = random.usize(..sections.len());
        let is_table = sections[victim].name == "table";
        let mut nested = if is_table {
            section::split(sections[victim].content).unwrap()
        } else {
            vec![sections[victim]]
        };
        let inner = random.usize(..nested.len());
        let mut plain = zstd::decode_all(nested[inner].content).unwrap();
        for _ in 0..random.usize(1..4).min(plain.len()) {
            let at = random.usize(..plain.len());
            match random.u8(..8) {
                0 => drop(plain.remove(at)),
                1 => drop(plain.splice(at..at, vec![0xff; random.usize(1..10)])),
                2 => plain[at] = random.u8(..),
                _ => plain[at] = plain[at].wrapping_add_signed(random.i8(-2..=2)),
            }
        }
        let packed = zstd::bulk::compress(&plain, 1).unwrap();
        nested[inner].content = &packed;
        let table = concatenate(&nested);
        sections[victim].content = if is_table { &table } else { &packed };
        if let Ok(recording) = Reader::default().decode(&join(&sections)) {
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
fn the_sample_of_each_version_opens_whole() {
    for version in 1..=VERSION {
        let recording = Arc::new(Recording::open(&sample_path(version)).unwrap());
        let Analysis { coverage, profile, .. } =
            Analysis::new(recording.clone(), &Scope::default());
        assert_eq!((coverage.totals.lines.covered(), coverage.totals.lines.total), (10, 16));
        let hottest = &profile.hotspots(Grouping::Function)[0];
        assert_eq!((&*hottest.spot.name, hottest.own.samples), ("checksum", 600));
        let run = &recording.runs[0];
        assert_eq!((run.health.lost_samples, run.health.notices.len()), (3, 1));
        assert_eq!((run.history[0].totals.lines.total, run.discoveries[0].block), (16, BlockId(4)));
        assert_eq!(run.watches[0].hit.unwrap().elapsed, Duration::from_secs(4));
        let (module, original) = (&recording.modules[0], &full_recording().modules[0]);
        assert_eq!(module.architecture, "x86_64");
        assert_eq!((&module.trials, &module.facts), (&original.trials, &original.facts));
        assert_eq!(module.inlined, original.inlined);
        assert_eq!(recording.scope.exclude, ["vendor"]);
    }
}

#[test]
fn an_unknown_section_is_skipped_mentioned_or_refused_as_it_asks() {
    let good = full_recording().encode().unwrap();
    let with = |importance, in_table: bool| {
        let unknown = Entry { name: "weather", importance, content: b"rain" };
        let mut sections = sections(&good);
        let table = sections.iter_mut().find(|entry| entry.name == "table").unwrap();
        let grown = [table.content, &concatenate(&[unknown])].concat();
        if in_table {
            table.content = &grown;
        } else {
            sections.insert(1, unknown);
        }
        open(&join(&sections))
    };
    let mentions = |recording: Recording| {
        assert_eq!(recording.runs[0].samples.len(), 3);
        recording.runs[0].health.notices.iter().any(|notice| notice.problem.contains("weather"))
    };
    for in_table in [false, true] {
        assert!(!mentions(with(Importance::Optional, in_table).unwrap()));
        assert!(mentions(with(Importance::Notable, in_table).unwrap()));
        let refused = with(Importance::Essential, in_table);
        assert!(
            matches!(refused, Err(Error::NewerSection { section, .. }) if section == "weather")
        );
    }
}

#[test]
fn a_missing_section_leaves_its_data_empty_and_a_repeated_one_is_refused() {
    let good = full_recording().encode().unwrap();
    let (watches, mut others): (Vec<_>, Vec<_>) =
        sections(&good).into_iter().partition(|entry| entry.name == "watches");
    assert!(open(&join(&others)).unwrap().runs[0].watches.is_empty());
    others.extend([watches[0]; 2]);
    assert!(matches!(open(&join(&others)), Err(Error::Damaged { .. })));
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
    let features = Features { origin: Origin::Fall, ..Features::default() };
    Arc::make_mut(&mut module.trials)
        .insert(Goal::Jump(BlockId(3)), Trial { hits: 0, waited: 900, period: 40, features });
    Arc::make_mut(&mut module.facts).extend([
        Fact::Called { return_address: blocks[3].end() },
        Fact::Jumped { from: blocks[1].last_instruction(), to: blocks[3].start },
    ]);
    recording.scope.exclude.push("vendor".into());
    recording
}
