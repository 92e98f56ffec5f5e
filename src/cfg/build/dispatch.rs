//! Resolves computed jumps: to the cases of a jump table, or to side entrances.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::program::{Part, Program};
use super::returns::Returns;
use crate::arch::address::ElfAddress;
use crate::arch::{Effect, JumpTable, Listing, Source, Target};

/// More jumps than this through one table are an interpreter's threaded dispatch. Its edges would
/// swamp the branch totals, so its targets become entrances.
const JUMPS_PER_TABLE: usize = 4;

/// What is known of one function's computed jumps.
#[derive(Default)]
pub struct Dispatch {
    /// The cases of each jump that is a switch.
    pub switches: FxHashMap<ElfAddress, Vec<ElfAddress>>,
    /// Where its other jumps may land inside a function.
    pub labels: Vec<ElfAddress>,
    pub unsure: bool,
}

/// A table's entries, as (location, target).
type Entries = Vec<(ElfAddress, ElfAddress)>;

struct Resolver<'a> {
    program: &'a Program<'a>,
    returns: &'a Returns<'a>,
    /// Where tables start, sorted. Bounds checks are often absent, so one table ends at the next.
    starts: Vec<ElfAddress>,
}

/// By function, for those that jump through a register or memory, or have labels that data points to.
pub fn resolve(program: &Program, returns: &Returns) -> FxHashMap<usize, Dispatch> {
    let mut resolver = Resolver { program, returns, starts: Vec::new() };
    let jumps = |&unit: &usize| {
        program
            .marks(unit)
            .any(|mark| matches!(mark.effect, Effect::Jump(Target::Computed | Target::Slot(_))))
    };
    let has_labels = |&unit: &usize| {
        let mut pointers =
            program.parts_of(unit).flat_map(|part| program.links.pointers_into(part.range.clone()));
        pointers.any(|&(target, _)| target != program.entry(unit))
    };
    let units =
        (0..program.units.len()).into_par_iter().filter(|unit| jumps(unit) || has_labels(unit));
    let tables: Vec<(usize, Vec<JumpTable>)> =
        units.map(|unit| (unit, resolver.tables(unit))).collect();
    resolver.starts =
        tables.iter().flat_map(|(_, tables)| tables).map(|table| table.address).collect();
    resolver.starts.sort_unstable();
    tables.into_par_iter().map(|(unit, tables)| (unit, resolver.dispatch(unit, &tables))).collect()
}

impl Resolver<'_> {
    fn computed_jumps(&self, unit: usize) -> impl Iterator<Item = ElfAddress> {
        let jumps =
            self.program.marks(unit).filter(|mark| mark.effect == Effect::Jump(Target::Computed));
        jumps.map(|mark| mark.address)
    }

    fn listing(&self, unit: usize) -> Option<Listing> {
        self.computed_jumps(unit).next()?;
        let mut parts: Vec<_> =
            self.program.parts_of(unit).map(|part| (part.range.start, part.bytes)).collect();
        parts.sort_unstable_by_key(|&(start, _)| start);
        let is_dead_end =
            |effect| matches!(effect, Effect::Call(callee) if !self.returns.may_return(callee));
        let dead_ends = self.program.marks(unit).filter(|mark| is_dead_end(mark.effect));
        Some(Listing::new(parts.into_iter(), dead_ends.map(|mark| mark.address)))
    }

    /// The read-only data that the function refers to and that points back into it.
    fn tables(&self, unit: usize) -> Vec<JumpTable> {
        let Some(listing) = self.listing(unit) else { return Vec::new() };
        let mut tables: Vec<JumpTable> = listing.tables().collect();
        tables.sort_unstable();
        tables.dedup();
        tables.retain(|&table| {
            let inside = |to| {
                to != self.program.entry(unit)
                    && self.program.holds(unit, to)
                    && self.is_case(unit, to)
            };
            self.program.links.is_read_only(table.address)
                && self.entries(table).any(|(_, to)| inside(to))
        });
        tables
    }

    fn entries(&self, table: JumpTable) -> impl Iterator<Item = (ElfAddress, ElfAddress)> {
        let next =
            self.starts.get(self.starts.partition_point(|&start| start <= table.address)).copied();
        let entries = table.entries(self.program.binary.bytes_at(table.address));
        entries.take_while(move |&(at, to)| {
            next.is_none_or(|next| at < next) && self.program.links.is_code(to)
        })
    }

    /// A case lies in its function, or across a split into hot and cold parts that was not
    /// recognised. Entries that point elsewhere, such as just past the function's end, are never taken.
    fn is_case(&self, unit: usize, target: ElfAddress) -> bool {
        let is_fragment = |part: &Part| {
            part.symbol.is_none_or(|name| name.contains(".cold") || name.contains(".__part."))
        };
        let mut own = self.program.parts_of(unit);
        self.program.part_at(target).filter(|part| part.starts_instruction(target)).is_some_and(
            |part| {
                let is_split =
                    is_fragment(part) || own.clone().all(is_fragment) && target != part.range.start;
                part.unit == unit || is_split && own.all(|own| own.range.end != target)
            },
        )
    }

    fn dispatch(&self, unit: usize, tables: &[JumpTable]) -> Dispatch {
        let cases = |&table: &JumpTable| {
            (table, self.entries(table).filter(|&(_, to)| self.is_case(unit, to)).collect())
        };
        let tables: FxHashMap<JumpTable, Entries> = tables.iter().map(cases).collect();
        let (jumps, unsure) = self.trace(unit, &tables);

        // Labels whose addresses are stored in data, other than in a table, belong to computed gotos.
        let mut in_tables: Vec<ElfAddress> = tables.values().flatten().map(|&(at, _)| at).collect();
        in_tables.sort_unstable();
        let pointers = self
            .program
            .parts_of(unit)
            .flat_map(|part| self.program.links.pointers_into(part.range.clone()));
        let is_label = |&&(to, at): &&(ElfAddress, ElfAddress)| {
            to != self.program.entry(unit)
                && self.is_case(unit, to)
                && in_tables.binary_search(&at).is_err()
        };
        let mut dispatch = Dispatch {
            labels: pointers.filter(is_label).map(|&(to, _)| to).collect(),
            unsure,
            ..Dispatch::default()
        };

        let users = |table: &JumpTable| {
            jumps.iter().filter(|(_, from)| from.contains(&Source::Table(*table))).count()
        };
        let used: FxHashMap<JumpTable, usize> =
            tables.keys().map(|table| (*table, users(table))).collect();
        // A table that no jump is known to use may belong to any of them.
        let all_placed = used.values().all(|&users| users > 0);
        let targets = |table: &JumpTable| tables[table].iter().map(|&(_, to)| to);
        let mut loose: Vec<JumpTable> = used.keys().copied().filter(|_| !all_placed).collect();
        for (jump, sources) in &jumps {
            let own = sources.iter().filter_map(|source| match source {
                Source::Table(table) => Some(*table),
                _ => None,
            });
            let own: Vec<JumpTable> = own.collect();
            let exact = |table: &JumpTable| {
                used[table] <= JUMPS_PER_TABLE && (table.relative || dispatch.labels.is_empty())
            };
            if all_placed && !own.is_empty() && own.len() == sources.len() && own.iter().all(exact)
            {
                let mut cases: Vec<ElfAddress> = own.iter().flat_map(targets).collect();
                cases.sort_unstable();
                cases.dedup();
                dispatch.switches.insert(*jump, cases);
            } else if sources.contains(&Source::Spilled) || sources.contains(&Source::Sum) {
                loose.extend(tables.keys());
            } else {
                loose.extend(own);
            }
        }
        loose.sort_unstable();
        loose.dedup();
        dispatch.labels.extend(loose.iter().flat_map(targets));
        dispatch
    }

    /// Each computed jump's sources, and whether any of them may lead anywhere at all.
    fn trace(
        &self,
        unit: usize,
        tables: &FxHashMap<JumpTable, Entries>,
    ) -> (Vec<(ElfAddress, Vec<Source>)>, bool) {
        let Some(mut listing) = self.listing(unit) else { return (Vec::new(), false) };
        // A table's cases are further ways to reach other jumps, so repeat until none is new.
        let mut jumps: Vec<(ElfAddress, Vec<Source>)> =
            self.computed_jumps(unit).map(|jump| (jump, Vec::new())).collect();
        let mut grew = true;
        while std::mem::take(&mut grew) {
            for (jump, sources) in &mut jumps {
                *sources = listing.sources(*jump);
                for source in sources.iter() {
                    let Source::Table(table) = source else { continue };
                    for &(_, case) in tables.get(table).into_iter().flatten() {
                        grew |= listing.add_jump(*jump, case);
                    }
                }
            }
        }
        let mut unsure = false;
        for (_, sources) in &mut jumps {
            let is_table = |source: &Source| matches!(source, Source::Table(table) if tables.contains_key(table));
            let has_table = sources.iter().any(is_table);
            sources.retain_mut(|source| {
                match *source {
                    _ if is_table(source) => {}
                    Source::Table(JumpTable { relative: false, .. }) => *source = Source::Pointer,
                    // Beside a table, an address that is none comes by a path that cannot be taken.
                    Source::Table(other)
                        if has_table && !self.program.links.is_code(other.address) =>
                    {
                        return false;
                    }
                    Source::Table(_) | Source::Unknown => {
                        (*source, unsure) = (Source::Unknown, true)
                    }
                    Source::Sum => unsure |= tables.is_empty(),
                    Source::Pointer | Source::Spilled => {}
                }
                true
            });
            sources.sort_unstable();
            sources.dedup();
        }
        (jumps, unsure)
    }
}
