//! All that the dashboard shows at one moment.

use std::sync::Arc;
use std::time::SystemTime;

use sampcov::analysis::findings::{self, Vitals};
use sampcov::analysis::profile::{Filter, Grouping};
use sampcov::analysis::{Coverage, Profile};
use sampcov::recording::{Module, ModuleIndex, Recording, Run};
use sampcov::scope::Scope;
use sampcov::session::Live;
use sampcov::text::notice::Notice;

/// The parts of an analysis are kept apart, so that each is redone only when it has to be.
#[derive(Clone)]
pub struct Picture {
    pub recording: Arc<Recording>,
    /// `None` for a recording that was read from a file.
    pub live: Option<Arc<Live>>,
    pub vitals: Vitals,
    pub findings: Arc<[Notice]>,
    /// Of all samples but those of threads that only idle.
    pub profile: Arc<Profile>,
    /// Grows whenever the profile or the recent samples change.
    pub profile_version: u64,
    pub coverage: Arc<Coverage>,
    pub coverage_version: u64,
    /// What `coverage` was made from.
    proof: Proof,
}

/// Enough of a recording to tell that its coverage has changed, since evidence only grows.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Proof {
    tables: usize,
    /// Of samples, probes, traps and walks.
    facts: usize,
    armed: usize,
    probes: u64,
}

impl Picture {
    pub fn new(recording: Arc<Recording>, scope: &Scope) -> Self {
        let mut picture = Self::empty().after(recording, None);
        picture.update_coverage(scope);
        picture
    }

    pub fn empty() -> Self {
        let recording = Arc::new(Recording::default());
        Self {
            live: None,
            vitals: Vitals::default(),
            findings: Arc::default(),
            profile: Profile::new(&recording).into(),
            profile_version: 0,
            coverage: Arc::default(),
            coverage_version: 0,
            proof: Proof::default(),
            recording,
        }
    }

    /// The picture of a later state of the recording, but for its coverage.
    pub fn after(&self, recording: Arc<Recording>, live: Option<Live>) -> Self {
        let (vitals, findings) = (Vitals::new(&recording), findings::findings(&recording).into());
        let mut next =
            Self { recording, live: live.map(Arc::new), vitals, findings, ..self.clone() };
        let mut modules = self.recording.modules.iter().zip(&next.recording.modules);
        let renamed = modules.any(|(old, new)| {
            !Arc::ptr_eq(&old.places, &new.places) || old.table.is_some() != new.table.is_some()
        });
        if renamed || next.time() != self.time() {
            next.profile = profile(&next.recording, Filter::default());
            next.profile_version += 1;
        }
        next
    }

    /// Enough to tell that the profile has changed.
    fn time(&self) -> (u64, u128, Option<u64>) {
        let recent = |live: &Live| live.recent.values().map(|weight| weight.samples).sum();
        (self.vitals.samples, self.vitals.unplaced.as_millis() / 20, self.sampling().map(recent))
    }

    pub fn has_new_tables(&self) -> bool {
        self.proof_now().tables != self.proof.tables
    }

    pub fn update_coverage(&mut self, scope: &Scope) {
        if self.proof != self.proof_now() {
            self.proof = self.proof_now();
            self.coverage = Coverage::new(&self.recording, scope).into();
            self.coverage_version += 1;
        }
    }

    fn proof_now(&self) -> Proof {
        let with_tables = || self.recording.modules.iter().filter(|module| module.table.is_some());
        let facts = |Module { facts, traps, .. }: &Module| {
            let walks = traps.walks.values().map(|walked| 1 + walked.findings.len());
            facts.len() + traps.facts.len() + walks.sum::<usize>()
        };
        let armed = with_tables().filter_map(|module| module.traps.armed.as_ref());
        Proof {
            tables: with_tables().count(),
            facts: with_tables().map(facts).sum(),
            armed: armed.map(|armed| armed.blocks.count_ones(..)).sum(),
            probes: self.vitals.probes,
        }
    }

    pub fn run(&self) -> Option<&Run> {
        self.recording.runs.last()
    }

    /// It changes when a live recording is rotated.
    pub fn started(&self) -> Option<SystemTime> {
        self.run().map(|run| run.started)
    }

    /// The live state, as long as sampling goes on.
    pub fn sampling(&self) -> Option<&Live> {
        self.live.as_deref().filter(|live| !live.ended)
    }

    pub fn module_name(&self, module: Option<ModuleIndex>) -> &str {
        module.and_then(|index| self.recording.modules.get(index.index())).map_or("", Module::name)
    }

    /// Why there are no samples to show.
    pub fn why_no_time(&self) -> &'static str {
        match self.sampling() {
            _ if !sampcov::analysis::findings::has_profile(&self.recording, &self.vitals) => {
                "This recording has coverage and no profile; 7 Health says why."
            }
            Some(_) if self.vitals.duration.as_secs() < 1 => "Waiting for the first sample…",
            Some(_) => {
                "The target is idle, so there are no samples. Give it some work, or attach with \
                 --clock wall to see where it waits."
            }
            None => "There are no samples: the target was idle, or did not run for long.",
        }
    }

    /// Why there is no coverage to show.
    pub fn why_no_coverage(&self) -> &'static str {
        match self.sampling() {
            Some(live) if !live.loading.is_empty() || self.vitals.duration.as_secs() < 1 => {
                "Reading the program's code. Evidence is being gathered meanwhile."
            }
            _ => "No code is in scope. Choose some with --module or --include.",
        }
    }
}

pub fn profile(recording: &Recording, filter: Filter) -> Arc<Profile> {
    let profile = Profile::filtered(recording, filter);
    // The overview reads these as it draws.
    profile.hotspots(Grouping::Function);
    profile.into()
}
