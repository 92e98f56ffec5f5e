//! The timeline, periods and idle threads.

use sampcov::analysis::profile::{Focus, Period};

use super::*;

fn saved(recording: Recording, focus: Focus) -> Dashboard {
    let mut dashboard = Dashboard::new((80, 24));
    dashboard.app.narrow(focus, Vec::new());
    dashboard.show(recording, None);
    dashboard
}

/// `Fixture::spike`, which goes on serving until that second.
fn prolonged(seconds: u64) -> Recording {
    let mut recording = Fixture::spike().build();
    let run = &mut recording.runs[0];
    let key = SampleKey { stack: StackId(0), thread: ThreadId(0), waiting: false };
    let weight = Weight { samples: 250, nanos: 250_000_000 };
    for quarter in 80..seconds * 4 {
        run.timeline.add(Duration::from_millis(quarter * 250), key, weight);
        *run.samples.entry(key).or_default() += weight;
    }
    run.duration = Duration::from_secs(seconds);
    recording
}

#[test]
fn three_keys_lead_to_the_line_of_a_spike_even_in_ten_minutes() {
    for seconds in [20, 599] {
        let mut dashboard = saved(prolonged(seconds), Focus::default());
        dashboard.press("8");
        dashboard.shows("The largest spike is from 12 s to 13 s, led by compact");
        dashboard.selects("compact");
        dashboard.press("\n");
        dashboard.shows("◆ only samples of 12 s to 13 s");
        dashboard.selects("80.0%");
        dashboard.press("\n");
        dashboard.selects("80.0%");
        dashboard.shows("Line 5 ");
        dashboard.press("\x1b\x1b2");
        assert!(!dashboard.text().contains("only samples"));
    }
}

#[test]
fn a_stretch_narrows_each_view_of_samples_until_esc() {
    let mut dashboard = saved(Fixture::spike().build(), Focus::default());
    dashboard.press("8hhh");
    dashboard.shows("Selected: 10.5 s to 11.5 s");
    dashboard.selects("serve");
    dashboard.press("+\n");
    for view in ["1", "2", "5"] {
        dashboard.press(view);
        dashboard.shows("◆ only samples of 10.5 s to 12 s");
        assert!(!dashboard.text().split("New code").next().unwrap().contains("compact"));
    }
    dashboard.press("4");
    dashboard.selects("100%");
    dashboard.press("5\x1b");
    dashboard.shows("20,000 samples\n");
    dashboard.press("8H");
    dashboard.shows("Selected: 12 s to 13 s");
}

#[test]
fn the_command_line_narrows_the_first_screen() {
    let [from, to] = [12, 13].map(Duration::from_secs);
    let focus = Focus { period: Some(Period { from, to }), ..Focus::default() };
    let mut dashboard = saved(Fixture::spike().build(), focus);
    dashboard.selects("compact");
    dashboard.press("\x1b");
    dashboard.selects("serve");

    let mut dashboard = saved(eventful(), Focus { tid: Some(4243), ..Focus::default() });
    dashboard.shows("◆ only thread 4243");
    dashboard.selects("memcpy");
    dashboard.press("6");
    dashboard.shows("worker ◆ chosen");
    dashboard.press("\n");
    dashboard.selects("checksum");
}

#[test]
fn a_live_period_widens_with_the_slices_and_ends_with_a_rotation() {
    let mut dashboard = Dashboard::live(Fixture::spike().build());
    dashboard.press("8--l\n");
    dashboard.shows("only samples of 12.25 s to 12.5 s");
    dashboard.show(prolonged(400), Some(Live::default()));
    dashboard.shows("only samples of 12 s to 13 s");
    dashboard.selects("80.0%");

    let mut next = Fixture::spike().build();
    next.runs[0].started += Duration::from_secs(400);
    dashboard.show(next, Some(Live::default()));
    assert!(!dashboard.text().contains("only samples"));
}

#[test]
fn the_timeline_is_of_the_chosen_thread() {
    let mut recording = Fixture::spike().samples("logger", &[("serve", 1)], 100).build();
    let key = SampleKey { stack: StackId(0), thread: ThreadId(1), waiting: false };
    let weight = Weight { samples: 100, nanos: 100_000_000 };
    recording.runs[0].timeline.add(Duration::from_secs(3), key, weight);
    let mut dashboard = saved(recording, Focus::default());
    dashboard.press("6j\n8");
    dashboard.shows("only thread logger");
    dashboard.shows("spike is from 3 s to 3.25 s, led by serve");
}

#[test]
fn a_recording_without_times_says_so() {
    let mut dashboard = saved(eventful(), Focus::default());
    dashboard.press("8l+H\n");
    dashboard.shows("does not say when its samples were taken");
}

#[test]
fn threads_that_only_idle_are_hidden_until_asked_for() {
    let recording = Fixture::demo().waits("idler", &[("usage", 11)], 9000).build();
    let mut dashboard = saved(recording, Focus::default());
    for view in ["1", "2"] {
        dashboard.press(view);
        dashboard.shows("◆ 1 idle thread hidden (I shows)");
        dashboard.selects("checksum");
        dashboard.press("I");
        dashboard.selects("usage");
        dashboard.press("I");
    }
    dashboard.press("6G");
    dashboard.selects("9.0 s idler");
    dashboard.selects("‖ idle");
    dashboard.press("\n");
    dashboard.selects("usage");
}
