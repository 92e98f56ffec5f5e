//! Periods, idle threads and activity, on hand-made recordings.

use std::time::Duration;

use super::*;
use crate::recording::fixture::Fixture;
use crate::recording::{StackId, Test, Thread};

fn after(seconds: f64) -> Option<Moment> {
    Some(Moment::AfterStart(Duration::from_secs_f64(seconds)))
}

fn own_samples(recording: &Recording, focus: Focus) -> Vec<(String, u64)> {
    let profile = Profile::filtered(recording, Filter { focus, ..Filter::default() });
    let hot = profile.hotspots(Grouping::Function).iter().filter(|it| it.own.nanos > 0);
    hot.map(|it| (it.spot.name.to_string(), it.own.samples)).collect()
}

#[test]
fn a_period_holds_its_own_samples_and_its_outside_the_others() {
    let recording = Fixture::spike().build();
    let period = Period::between(&recording, after(12.1), after(12.9)).unwrap();
    assert_eq!(period.to_string(), "12 s to 13 s");
    let focus = Focus { period: Some(period), ..Focus::default() };
    assert_eq!(own_samples(&recording, focus), [("compact".into(), 800), ("serve".into(), 200)]);
    assert_eq!(
        own_samples(&recording, Focus { outside: true, ..focus }),
        [("serve".into(), 19_000)]
    );
}

#[test]
fn a_period_of_one_test_holds_no_time_of_another() {
    let mut recording = Fixture::spike().build();
    let run = &mut recording.runs[0];
    run.threads.push(Thread { pid: 7, tid: 7, ..run.threads[0].clone() });
    let key = SampleKey { stack: StackId(0), thread: ThreadId(1), waiting: false };
    let weight = Weight { samples: 250, nanos: 250_000_000 };
    run.samples.insert(key, weight);
    run.timeline.add(Duration::from_secs(12), key, weight);
    let [from, to, unplaced] = [12, 13, 4].map(Duration::from_secs);
    run.timeline.add_unplaced(from, to, unplaced);
    for (name, pid) in [("long", 4242), ("brief", 7)] {
        let test = Test { processes: [(1, pid)].into(), ..Test::default() };
        recording.modules[0].traps.tests.insert(name.into(), test);
    }
    recording.keep_tests(|name| name == "brief");

    let focus = |from| Focus {
        period: Some(Period::between(&recording, after(from), None).unwrap()),
        ..Focus::default()
    };
    assert_eq!(own_samples(&recording, focus(12.0)), [(UNPLACED.into(), 0), ("serve".into(), 250)]);
    let filter = Filter { focus: focus(12.0), ..Filter::default() };
    assert_eq!(filter.unplaced(&recording), Duration::from_millis(500));
    assert_eq!(own_samples(&recording, focus(12.25)), []);
}

#[test]
fn periods_that_cannot_be_had_are_refused() {
    let recording = Fixture::spike().build();
    let between = |from, to| Period::between(&recording, after(from), after(to));
    assert_eq!(between(5.0, 4.0), Err(PeriodError::Backwards));
    assert!(matches!(between(20.0, 30.0), Err(PeriodError::Outside { .. })));
    assert_eq!(between(19.0, 30.0).unwrap().to_string(), "19 s to 20 s");
    let old = Fixture::demo().build();
    assert_eq!(Period::between(&old, after(1.0), None), Err(PeriodError::NoTimeline));
}

#[test]
fn merged_and_saved_runs_keep_their_place_in_time() {
    let (first, mut second) = (Fixture::spike().build(), Fixture::spike().build());
    second.runs[0].id += 1;
    second.runs[0].started += Duration::from_secs(20);
    let spike = Moment::At(second.runs[0].started + Duration::from_secs(12));
    let directory = tempfile::tempdir().unwrap();
    let mut output =
        crate::recording::Output::reserve(Some(&directory.path().join("both")), "both").unwrap();
    let merged =
        Recording::open(&output.write(&Recording::merge([second, first])).unwrap()).unwrap();
    let period = Period::between(&merged, Some(spike), after(33.0)).ok();
    let found = own_samples(&merged, Focus { period, ..Focus::default() });
    assert_eq!(found, [("compact".into(), 800), ("serve".into(), 200)]);
}

#[test]
fn a_spike_is_found_though_the_load_is_level() {
    let recording = Fixture::spike().build();
    let profile = Profile::new(&recording);
    let activity = Activity::new(&recording, &profile, 50).unwrap();
    let Spike { bins, function } = activity.spike.clone().unwrap();
    assert_eq!(activity.period_of(bins).to_string(), "12 s to 13 s");
    assert_eq!(&*profile.functions()[function as usize].name, "compact");

    let focus =
        Focus { period: Period::between(&recording, None, after(12.0)).ok(), ..Focus::default() };
    let calm = Profile::filtered(&recording, Filter { focus, ..Filter::default() });
    assert_eq!(Activity::new(&recording, &calm, 50).unwrap().spike, None);
}

#[test]
fn only_threads_that_wait_in_one_place_beside_a_busy_one_are_hidden() {
    let idler = || Fixture::demo().waits("idler", &[("usage", 11)], 9000);
    let recording =
        (idler().waits("client", &[("main", 3)], 500)).waits("client", &[("main", 5)], 500).build();
    let profile = Profile::filtered(&recording, Filter::default());
    assert_eq!((profile.total().samples, profile.threads().len()), (2000, 3));
    assert!(profile.omissions(&recording)[0].contains("idling: 1 thread"));
    let shown = own_samples(&recording, Focus { show_idle: true, ..Focus::default() });
    assert_eq!(shown[0], ("usage".into(), 9000));
    let chosen = own_samples(&recording, Focus { tid: Some(4244), ..Focus::default() });
    assert_eq!(chosen, [("usage".into(), 9000)]);

    let mut asleep = idler().build();
    asleep.runs[0].samples.retain(|key, _| key.waiting);
    assert_eq!(Profile::filtered(&asleep, Filter::default()).total().samples, 9000);
}
