//! The criteria by which coverage is counted, and the counts for each.

use std::ops::{Add, Index, IndexMut};

use serde::{Serialize, Serializer};

/// Declares `Criterion`, and `PerCriterion` with a field for each.
macro_rules! criteria {
    ($($(#[$doc:meta])* $variant:ident: $field:ident, $title:literal, $shown:ident;)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Criterion {
            $($(#[$doc])* $variant),+
        }

        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct PerCriterion<T> {
            $(pub $field: T),+
        }

        impl Criterion {
            /// In the order in which they are shown.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// As JSON and the command line spell it.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => stringify!($field)),+
                }
            }

            /// For a heading.
            pub fn title(self) -> &'static str {
                match self {
                    $(Self::$variant => $title),+
                }
            }

            fn shown(self) -> Shown {
                match self {
                    $(Self::$variant => Shown::$shown),+
                }
            }
        }

        impl<T> PerCriterion<T> {
            pub fn from_fn(mut value: impl FnMut(Criterion) -> T) -> Self {
                Self { $($field: value(Criterion::$variant)),+ }
            }
        }

        impl<T> Index<Criterion> for PerCriterion<T> {
            type Output = T;
            fn index(&self, criterion: Criterion) -> &T {
                match criterion {
                    $(Criterion::$variant => &self.$field),+
                }
            }
        }

        impl<T> IndexMut<Criterion> for PerCriterion<T> {
            fn index_mut(&mut self, criterion: Criterion) -> &mut T {
                match criterion {
                    $(Criterion::$variant => &mut self.$field),+
                }
            }
        }
    };
}

// A new criterion needs a row here, and code in `analysis/coverage` that tallies its units. Sums,
// the summaries, JSON, `diff` and the dashboard then have it.
criteria! {
    /// Lines of the source that have a statement.
    Lines: lines, "Lines", Always;
    /// Basic blocks of the machine code.
    Blocks: blocks, "Blocks", Always;
    /// Outcomes of conditional jumps and switches.
    Branches: branches, "Branches", Always;
    /// Functions of the source.
    Functions: functions, "Functions", Always;
    /// Outcomes of whole tests, and cases of switches. This and the rest need `--criteria`.
    Decisions: decisions, "Decisions", IfCounted;
    /// Outcomes of the operands of `&&` and `||`, and of simple tests.
    Conditions: conditions, "Conditions", IfCounted;
    /// Conditions that must each be shown to change their decision's outcome.
    Mcdc: mcdc, "MC/DC", IfCounted;
    /// Ways through decisions that have several conditions.
    Compound: compound, "Compound conditions", IfCounted;
    /// Loops, with 0, 1, 2 or more runs.
    Loops: loops, "Loops", IfCounted;
    BasisPaths: basis_paths, "Basis paths", IfCounted;
    AcyclicPaths: acyclic_paths, "Acyclic paths", IfCounted;
    /// Linear code sequences, each with the jump that ends it.
    Lcsaj: lcsaj, "LCSAJ", IfCounted;
    /// Definitions of variables, each with a use that it can reach.
    DuPairs: du_pairs, "Def-use pairs", IfCounted;
    /// The pairs whose use is in a condition.
    PUses: p_uses, "P-uses", IfCounted;
    /// The other pairs.
    CUses: c_uses, "C-uses", IfCounted;
    /// Definitions that have a use.
    Defs: defs, "Definitions", IfCounted;
    AllCSomeP: all_c_some_p, "All c-uses, some p-uses", IfCounted;
    AllPSomeC: all_p_some_c, "All p-uses, some c-uses", IfCounted;
}

/// When a criterion appears in totals.
#[derive(PartialEq, Eq)]
pub enum Shown {
    Always,
    /// Only where it has units, which it has only if the user asked for it.
    IfCounted,
}

pub type Totals = PerCriterion<Counts>;

/// The units of one criterion.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    pub total: u32,
    pub observed: u32,
    pub inferred: u32,
    /// The part of the rest that traps prove not to have run.
    pub not_run: u32,
    /// `None` while there is too little evidence.
    pub estimate: Option<Estimate>,
}

/// Covered code plus what ran unseen during the recording, with a 95% interval.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Estimate {
    pub value: u32,
    pub low: u32,
    pub high: u32,
    /// Unseen code counts only if it ran at least this many times.
    pub min_runs: u32,
}

impl Totals {
    /// The criteria to show, in order.
    pub fn iter(&self) -> impl Iterator<Item = (Criterion, Counts)> + Clone {
        let all = Criterion::ALL.iter().map(|&criterion| (criterion, self[criterion]));
        all.filter(|(criterion, counts)| criterion.shown() != Shown::IfCounted || counts.total > 0)
    }
}

impl Counts {
    pub fn covered(&self) -> u32 {
        self.observed.saturating_add(self.inferred)
    }
}

/// Intervals do not add up, so a sum has no estimate.
impl Add for Counts {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self {
            total: self.total + other.total,
            observed: self.observed + other.observed,
            inferred: self.inferred + other.inferred,
            not_run: self.not_run + other.not_run,
            estimate: None,
        }
    }
}

impl<T: Add<Output = T> + Copy> Add for PerCriterion<T> {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self::from_fn(|criterion| self[criterion] + other[criterion])
    }
}

impl Serialize for Totals {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter().map(|(criterion, counts)| (criterion.name(), counts)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn totals_add_up_and_serialize_by_criterion() {
        let estimate = Some(Estimate { value: 2, low: 2, high: 3, min_runs: 1 });
        let totals = Totals::from_fn(|criterion| Counts {
            total: 10 * (criterion as u32 + 1),
            observed: 1,
            inferred: 1,
            not_run: 0,
            estimate,
        });
        let json = serde_json::to_value(totals + totals).unwrap();
        for (name, total) in [("lines", 20), ("blocks", 40), ("branches", 60), ("functions", 80)] {
            assert_eq!(json[name]["total"], total);
            assert_eq!(json[name]["observed"], 2);
            assert!(json[name]["estimate"].is_null());
        }
    }
}
