use super::*;
use crate::arch::address::{ElfAddress, RuntimeAddress};
use crate::capture::{Cause, Event, Sample};
use crate::os::process::Task;
use crate::recording::{Fact, ModuleIndex};
use crate::space::Spaces;
use crate::unwind::{Kind, Step};

const PID: i32 = 7;
const IN_PROGRAM: Claim =
    Claim { module: ModuleIndex(0), fact: Fact::Passed(ElfAddress(1)), rests_on_library: false };
const IN_LIBRARY: Claim = Claim { module: ModuleIndex(1), rests_on_library: true, ..IN_PROGRAM };
const BOTH: [Claim; 2] = [IN_PROGRAM, IN_LIBRARY];

/// One thread's evidence, handled as the intake does.
#[derive(Default)]
struct Story {
    pending: Pending,
    trust: Trust,
}

fn sample(time: u64, cause: Cause) -> Sample {
    Sample {
        task: Task::main(PID),
        time,
        cause,
        registers: Default::default(),
        stack: Vec::new(),
        kernel: Vec::new(),
    }
}

impl Story {
    fn see(&mut self, time: u64, progress: Progress, claims: &[Claim]) -> &mut Self {
        let sighting = Sighting { task: Task::main(PID), time, progress, in_handler: false };
        self.pending.hold(sighting, claims.to_vec(), &self.trust);
        self
    }

    fn hear(&mut self, event: Event) -> &mut Self {
        self.trust.apply(&event);
        self.pending.confirm(&self.trust);
        self
    }

    fn confirm(&mut self, time: u64) -> &mut Self {
        self.hear(Event::Confirmed { time })
    }

    fn sure(&mut self) -> Vec<Claim> {
        self.pending.release()
    }
}

#[test]
fn a_claim_waits_for_two_ticks_and_for_its_mappings() {
    let mut story = Story::default();
    story.see(10, Progress::Unknown, &BOTH).confirm(9);
    assert_eq!(story.see(11, Progress::Ticked, &[]).see(12, Progress::Ticked, &[]).sure(), []);
    assert_eq!(story.confirm(10).sure(), BOTH);

    story.see(20, Progress::Ticked, &BOTH).confirm(30);
    assert_eq!(story.see(21, Progress::Ticked, &[]).see(22, Progress::Unknown, &[]).sure(), []);
    assert_eq!(story.pending.silent(21).count(), 1);
    assert_eq!(story.see(23, Progress::InSystemCall, &[]).sure(), BOTH);
    assert_eq!((story.pending.dropped(), story.pending.take_retraction()), (0, false));
}

#[test]
fn a_thread_that_dies_of_a_signal_proves_nothing() {
    for (went_on, expected) in [(true, &BOTH[..]), (false, &[])] {
        let mut story = Story::default();
        story.see(10, Progress::Unknown, &BOTH).confirm(20);
        story.pending.settle(Task::main(PID), 15, went_on);
        assert_eq!(story.sure(), expected);
        assert_eq!(story.pending.take_retraction(), !went_on);
    }
}

#[test]
fn while_a_process_is_unfollowed_only_its_program_gives_evidence() {
    let mut story = Story::default();
    story.see(10, Progress::InSystemCall, &BOTH).confirm(10);
    // The doubt reaches back to the last confirmation.
    story.see(20, Progress::InSystemCall, &BOTH).hear(Event::Unfollowed { pid: PID });
    story.see(30, Progress::InSystemCall, &BOTH).hear(Event::Followed { pid: PID, since: 40 });
    story.see(40, Progress::InSystemCall, &BOTH).confirm(50);
    assert_eq!(story.sure(), [&BOTH[..], &[IN_PROGRAM; 2], &BOTH].concat());
    assert_eq!((story.pending.dropped(), story.pending.take_retraction()), (2, true));
}

#[test]
fn a_sample_of_a_blocked_thread_does_not_vouch_for_earlier_hits() {
    let running = Cause::Running { nanos: 1 };
    for (cause, expected) in [(running, &BOTH[..]), (Cause::Waiting { nanos: 1 }, &[])] {
        let mut story = Story::default();
        story.see(10, Progress::InSystemCall, &BOTH).hear(Event::Sample(sample(20, cause)));
        story.pending.code_replaced(PID, &story.trust);
        assert_eq!(story.confirm(30).sure(), expected);
    }
}

#[test]
fn a_signal_handler_voids_the_sample_before_it_and_a_coroutine_does_not() {
    use Kind::{Interrupted, Returning, Sampled};
    let sure_after = |kinds: &[Kind]| {
        let step = |&kind| Step { address: RuntimeAddress(0), code: None, kind, proven: true };
        let steps = Vec::from_iter(kinds.iter().map(step));
        let mut story = Story::default();
        story.see(0, Progress::Ticked, &BOTH).confirm(9);
        for time in [1, 2] {
            let seen =
                sighting(&sample(time, Cause::Running { nanos: 1 }), &steps, &Spaces::default());
            story.pending.hold(seen, Vec::new(), &story.trust);
        }
        story.sure()
    };
    assert_eq!(sure_after(&[Sampled, Returning]), BOTH);
    assert_eq!(sure_after(&[Sampled, Returning, Interrupted]), BOTH);
    assert_eq!(sure_after(&[Sampled, Interrupted, Interrupted, Returning]), []);
}
