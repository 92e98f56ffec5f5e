use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::*;
use crate::recording::fixture::Code::{Do, If};
use crate::recording::fixture::Fixture;
use crate::recording::{StackId, ThreadId, Watch, WatchHit};
use crate::scope::Scope;
use crate::text::notice::Notice;

fn bytes(format: Format, recording: Recording, options: &Options) -> Vec<u8> {
    let mut out = Vec::new();
    let analysis = Analysis::new(Arc::new(recording), &Scope::default());
    write(format, &analysis, options, &mut out).unwrap();
    out
}

fn text(format: Format, recording: Recording) -> String {
    String::from_utf8(bytes(format, recording, &Options::default())).unwrap()
}

/// The demo, with one watch that was hit, one that was not, and some losses.
fn eventful() -> Recording {
    let mut recording = Fixture::demo().build();
    let run = &mut recording.runs[0];
    let watch = |place: &str, hit, watched| Watch {
        place: place.into(),
        addresses: 1,
        hit,
        watched,
        problem: None,
    };
    let hit =
        WatchHit { elapsed: Duration::from_millis(2500), thread: ThreadId(0), stack: StackId(2) };
    let watched =
        vec![(ThreadId(0), Duration::from_secs(4)), (ThreadId(1), Duration::from_secs(9))];
    run.watches = vec![watch("sum.c:4", Some(hit), vec![]), watch("usage", None, watched)];
    (run.health.lost_samples, run.health.probes, run.health.probe_hits) = (12, 40, 1);
    run.health.notices.insert(Notice::new("two debug registers are taken", "detach gdb"));
    recording
}

#[test]
fn formats_look_as_they_did() {
    use Format::*;
    for format in [Text, Markdown, Lcov, Csv, Folded] {
        insta::assert_snapshot!(format.name(), text(format, eventful()));
    }
    let cobertura = text(Cobertura, eventful()).replace(env!("CARGO_PKG_VERSION"), "VERSION");
    insta::assert_snapshot!("cobertura", cobertura);
}

#[test]
fn summaries_tell_not_run_from_not_seen_and_say_since_when() {
    let markdown = text(Format::Markdown, Fixture::demo().build_armed(&["usage"]));
    assert!(markdown.contains("| not seen | not run |"), "{markdown}");
    assert!(markdown.contains("| 5, 8 | 11-12 |"), "{markdown}");
    for format in [Format::Text, Format::Markdown, Format::Html] {
        let since = "2023-11-14T22:13:20.000Z";
        assert!(text(format, Fixture::demo().build_armed(&["usage"])).contains(since), "{format}");
    }
}

#[test]
fn after_a_merge_code_is_not_run_only_if_it_was_in_every_run() {
    let not_run_after_merging = |armed: &[&str]| {
        let mut other = Fixture::demo().build_armed(armed);
        other.runs[0].id += 1;
        let merged = Recording::merge([Fixture::demo().build_armed(&["usage"]), other]);
        let json: Value = serde_json::from_str(&text(Format::Json, merged)).unwrap();
        json["files"][2]["not_run_lines"].clone()
    };
    assert_eq!(not_run_after_merging(&["usage", "main"]), json!([11, 12]));
    assert_eq!(not_run_after_merging(&["main"]), json!([]));
}

#[test]
fn json_has_hotspots_coverage_and_watches() {
    let json: Value = serde_json::from_str(&text(Format::Json, eventful())).unwrap();
    let head = ["format_version", "backend", "samples", "lost_samples", "truncated_stacks"];
    assert_eq!(json!(head.map(|field| &json[field])), json!([1, "perf", 1000, 12, 0]));
    let hottest = ["function", "module", "file", "line", "self", "total"]
        .map(|field| &json["hotspots"][0][field]);
    assert_eq!(
        json!(hottest),
        json!(["checksum", "/srv/demo", "/src/demo/http/sum.c", 2, 0.6, 0.6])
    );
    let blocks =
        json!({ "total": 17, "observed": 5, "inferred": 5, "not_run": 0, "estimate": null });
    assert_eq!(json["modules"][0]["blocks"], blocks);
    assert_eq!(json["files"][2]["not_seen_lines"], json!([5, 8, 11, 12]));
    assert_eq!(json["watches"][0]["hit"]["stack"][1]["function"], "parse");
    assert_eq!(
        json["watches"][1]["watched"][1],
        json!({ "thread": "worker", "tid": 4243, "seconds": 9.0 })
    );
}

#[test]
fn drcov_lists_the_covered_blocks_from_the_start_of_the_image() {
    let mut recording =
        Fixture::new("/srv/a, b").function("f", "/f.c", &[Do(1), Do(2), Do(3)]).ran("f", 2).build();
    recording.modules[0].image.start.0 = 0x800;
    let drcov = bytes(Format::Drcov, recording, &Options::default());
    let (header, table) = drcov.split_at(drcov.len() - 16);
    assert!(header.ends_with(b", /srv/a,_b\nBB Table: 2 bbs\n"));
    assert_eq!(table, [0, 8, 0, 0, 16, 0, 0, 0, 16, 8, 0, 0, 16, 0, 0, 0]);
}

#[test]
fn lcov_holds_nothing_that_genhtml_finds_inconsistent() {
    let fixture = Fixture::new("/srv/a")
        .function("dead<A, B>::{{closure}}", "/a.c", &[Do(1), Do(2)])
        .function("dead<A, B>::{{closure}}", "/a.c", &[Do(3)])
        .function("caller", "/a.c", &[Do(10), Do(5), If(11), Do(12), Do(13)])
        .ran("caller", 11);
    let lcov = text(Format::Lcov, fixture.build());
    let records = |start| Vec::from_iter(lcov.lines().filter(|line| line.starts_with(start)));
    let functions = [
        "FN:1,dead<A; B>::{{closure}}",
        "FN:3,dead<A; B>::{{closure}} #2",
        "FN:10,caller",
        "FN:5,,inlined code at line 5",
    ];
    assert_eq!(records("FN:"), functions);
    assert!(lcov.contains("DA:11,1\n"));
    assert_eq!(records("BR"), ["BRF:2", "BRH:0"]);
}

#[test]
fn folded_counts_follow_time_and_add_up_to_the_samples() {
    let mut recording =
        (Fixture::new("/srv/a").function("a", "/a.c", &[Do(1)]).function("b", "/a.c", &[Do(2)]))
            .samples("main", &[("a", 1)], 50)
            .samples("main", &[("b", 2)], 50)
            .build();
    recording.runs[0]
        .samples
        .iter_mut()
        .for_each(|(key, weight)| weight.nanos *= 1 + 2 * u64::from(key.stack.0));
    assert_eq!(text(Format::Folded, recording), "a 25\nb 75\n");
}

#[test]
fn paths_are_mapped_and_then_made_relative() {
    let sources = Sources::new(vec![("/src/demo/http".into(), "/repo/lib".into())]);
    let options = Options { sources, relative_to: Some("/repo".into()) };
    let lcov = String::from_utf8(bytes(Format::Lcov, eventful(), &options)).unwrap();
    let files = Vec::from_iter(lcov.lines().filter_map(|line| line.strip_prefix("SF:")));
    assert_eq!(files, ["lib/parse.c", "lib/sum.c", "/src/demo/main.c"]);
}

#[test]
fn every_format_takes_a_recording_of_nothing() {
    for format in Format::ALL {
        bytes(format, Recording::default(), &Options::default());
    }
    assert!(
        text(Format::Flamegraph, Fixture::new("/srv/a").build()).contains("There are no samples.")
    );
    assert!(text(Format::Text, Fixture::new("/srv/a").build()).contains("The target was idle"));
}

#[test]
fn a_closed_pipe_is_still_known_as_one() {
    let analysis = Analysis::new(Arc::new(eventful()), &Scope::default());
    for format in Format::ALL {
        let (_, mut pipe) = io::pipe().unwrap();
        let error = write(format, &analysis, &Options::default(), &mut pipe).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::BrokenPipe, "{format}");
    }
}

#[test]
fn formats_are_known_by_name_and_extension() {
    assert!(Format::ALL.iter().all(|format| format.name().parse().ok() == Some(*format)));
    assert!("xml".parse::<Format>().unwrap_err().to_string().contains("cobertura"));
    let of = |path| Format::from_extension(Path::new(path));
    assert_eq!(
        ["a/cpu.pb.gz", "A.HTML", "a.gz"].map(of),
        [Some(Format::Pprof), Some(Format::Html), None]
    );
}
