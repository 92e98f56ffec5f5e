//! Cuts each part into blocks, at every place where control may come in or go out.

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::dispatch::{self, Dispatch};
use super::links::{Destination, within};
use super::program::{Part, Program, jump_target};
use super::returns::Returns;
use crate::arch::address::ElfAddress;
use crate::arch::{self, Effect, Mark, Target};
use crate::cfg::{Block, Entrance, Exit, FunctionId, Lists};

/// How far past a data address to look for the function pointers of a virtual table.
const VTABLE_BYTES: u64 = 64;

/// One part's blocks, with the addresses that they lead to.
#[derive(Default)]
pub struct Cut {
    pub blocks: Vec<Block>,
    pub successors: Lists<Option<ElfAddress>>,
    pub mentions: Lists<ElfAddress>,
    /// Positions in `blocks`, each with the function that it calls.
    pub callees: Vec<(u32, ElfAddress)>,
    pub has_pointer_jump: bool,
}

pub struct Cutter<'a> {
    program: &'a Program<'a>,
    returns: Returns<'a>,
    dispatch: FxHashMap<usize, Dispatch>,
    /// Ways into the middle of a function, sorted.
    entrances: Vec<(ElfAddress, Entrance)>,
    /// Entries whose address an instruction takes.
    taken: FxHashSet<ElfAddress>,
    unsure: Vec<bool>,
}

impl<'a> Cutter<'a> {
    pub fn new(program: &'a Program<'a>) -> Self {
        let returns = Returns::new(program);
        let dispatch = dispatch::resolve(program, &returns);
        let unsure = (0..program.units.len()).map(|unit| {
            program.parts_of(unit).any(|part| part.scan.unsure)
                || dispatch.get(&unit).is_some_and(|jumps| jumps.unsure)
        });
        let unsure = unsure.collect();
        let mut cutter = Self {
            program,
            returns,
            dispatch,
            entrances: Vec::new(),
            taken: FxHashSet::default(),
            unsure,
        };
        cutter.find_entrances();
        cutter
    }

    /// For each function, whether its graph may lack edges.
    pub fn into_unsure(self) -> Vec<bool> {
        self.unsure
    }

    fn find_entrances(&mut self) {
        let program = self.program;
        let pads = program.pads.sites.par_iter().map(|&(_, pad)| (pad, Entrance::LandingPad));
        let others = (0..program.units.len())
            .into_par_iter()
            .flat_map_iter(|unit| self.entrances_from(unit));
        let mut found: Vec<(ElfAddress, Entrance)> = pads.chain(others).collect();
        found.par_sort_unstable_by_key(|&(address, entrance)| (address, entrance as u8));
        found.dedup();
        for (address, entrance) in found {
            let Some(part) = program.part_at(address) else { continue };
            if address == program.entry(part.unit) {
                self.taken.extend((entrance == Entrance::Pointer).then_some(address));
            } else if part.starts_instruction(address) {
                let entrance =
                    if entrance == Entrance::LandingPad { entrance } else { Entrance::Side };
                self.entrances.push((address, entrance));
            } else {
                // A constant may look like an address by chance; a jump's target is no accident.
                self.unsure[part.unit] |= entrance != Entrance::Pointer;
            }
        }
        for part in program.pads.unreadable.iter().filter_map(|&start| program.part_at(start)) {
            self.unsure[part.unit] = true;
        }
    }

    /// Code that a function leads to by other means than its own edges.
    fn entrances_from(&self, unit: usize) -> impl Iterator<Item = (ElfAddress, Entrance)> {
        let program = self.program;
        let is_edge = move |to| {
            program
                .parts_of(unit)
                .any(|part| part.range.contains(&to) && part.starts_instruction(to))
        };
        let is_entry = |to| program.part_at(to).is_some_and(|part| program.entry(part.unit) == to);
        let by_marks = program.marks(unit).filter_map(move |mark| match mark.effect {
            Effect::Refers(to) => program.links.is_code(to).then_some((to, Entrance::Pointer)),
            Effect::Loads(slot) => {
                Some((self.destination(Target::Slot(slot)).likely()?, Entrance::Pointer))
            }
            Effect::Call(to) => self
                .destination(to)
                .local()
                .filter(|&to| !is_entry(to))
                .map(|to| (to, Entrance::Side)),
            _ => jump_target(mark).filter(|&to| !is_edge(to)).map(|to| (to, Entrance::Side)),
        });
        let by_dispatch = self.dispatch.get(&unit).into_iter().flat_map(move |jumps| {
            jumps.switches.values().flatten().filter(move |&&to| !is_edge(to)).chain(&jumps.labels)
        });
        let fallen =
            program.parts_of(unit).filter(|part| part.falls_off()).map(|part| part.range.end);
        by_marks.chain(by_dispatch.copied().chain(fallen).map(|to| (to, Entrance::Side)))
    }

    fn destination(&self, target: Target) -> Destination {
        self.program.links.destination(self.program.binary, target)
    }

    /// Where blocks must start, besides after the end of another, sorted.
    fn leaders(&self, part: &Part) -> Vec<ElfAddress> {
        let switches =
            self.dispatch.get(&part.unit).into_iter().flat_map(|jumps| jumps.switches.values());
        let mut leaders: Vec<ElfAddress> = (self.program.marks(part.unit).filter_map(jump_target))
            .chain(switches.flatten().copied())
            .chain(within(&self.entrances, part.range.clone()).iter().map(|&(address, _)| address))
            .filter(|&address| part.range.contains(&address) && part.starts_instruction(address))
            .collect();
        leaders.sort_unstable();
        leaders
    }

    pub fn cut(&self, part: &Part) -> Cut {
        let offset = |address: ElfAddress| (address - part.range.start) as usize;
        let (leaders, mut cut) = (self.leaders(part), Cut::default());
        let (mut leaders, mut marks) =
            (leaders.into_iter().peekable(), part.scan.marks.iter().peekable());
        let mut entrances = within(&self.entrances, part.range.clone()).iter().peekable();
        let (mut start, mut mentions, mut successors) = (part.range.start, Vec::new(), Vec::new());
        while start < part.range.end {
            while leaders.next_if(|&leader| leader <= start).is_some() {}
            while marks.next_if(|mark| mark.address < start).is_some() {}
            let limit = leaders.peek().copied().unwrap_or(part.range.end);
            let mut ending = None;
            while ending.is_none()
                && let Some(mark) = marks.next_if(|mark| mark.address < limit)
            {
                self.note_mentions(mark, &mut mentions);
                ending = Some(mark).filter(|mark| mark.ends_block());
            }
            let end = ending.map_or(limit, Mark::end);
            let last =
                (1..=offset(end)).find(|length| part.scan.starts.contains(offset(end) - length));
            let mut entrance = self.own_entrance(part, start);
            while let Some(&(_, other)) = entrances.next_if(|(address, _)| *address <= start) {
                entrance = other;
            }
            let exit = self.exit(part, ending, end, &mut successors, &mut cut);
            let falls = successors.first() == Some(&Some(end));
            cut.blocks.push(Block {
                start,
                size: (end - start) as u32,
                last: last.unwrap_or(1) as u8,
                entrance,
                exit,
                function: FunctionId(part.unit as u32),
                line: None,
            });
            cut.successors.push(successors.drain(..));
            mentions.sort_unstable();
            mentions.dedup();
            cut.mentions.push(mentions.drain(..));
            start = if falls {
                end
            } else {
                end + arch::padding(&part.bytes[offset(end)..offset(limit)]) as u64
            };
        }
        cut
    }

    fn own_entrance(&self, part: &Part, start: ElfAddress) -> Entrance {
        if start != self.program.entry(part.unit) {
            Entrance::None
        } else if self.taken.contains(&start) || self.program.links.is_pointed_at(start) {
            Entrance::Pointer
        } else {
            Entrance::Called
        }
    }

    fn note_mentions(&self, mark: &Mark, mentions: &mut Vec<ElfAddress>) {
        let (links, pads) = (&self.program.links, &self.program.pads);
        let replaceable = |target| {
            Some(self.destination(target))
                .filter(|to| to.local().is_none())
                .and_then(Destination::likely)
        };
        match mark.effect {
            Effect::Refers(address) if links.is_code(address) => mentions.push(address),
            Effect::Refers(address) => {
                mentions.extend(links.pointers_at(address..address + VTABLE_BYTES))
            }
            Effect::Loads(slot) => mentions.extend(self.destination(Target::Slot(slot)).likely()),
            Effect::Call(target) => {
                mentions.extend(replaceable(target).into_iter().chain(pads.for_call(mark.address)))
            }
            Effect::Jump(target) => mentions.extend(replaceable(target)),
            _ => {}
        }
    }

    /// How the block that ends at `end`, with `ending` as its last instruction, is left.
    fn exit(
        &self,
        part: &Part,
        ending: Option<&Mark>,
        end: ElfAddress,
        successors: &mut Vec<Option<ElfAddress>>,
        cut: &mut Cut,
    ) -> Exit {
        let Some(mark) = ending else {
            successors.push(Some(end));
            return Exit::Next;
        };
        let goes_on = (end < part.range.end || part.falls_off()).then_some(Some(end));
        match mark.effect {
            Effect::Branch(to, test) => {
                successors.extend([Some(end), self.destination(Target::Direct(to)).local()]);
                Exit::Branch(test)
            }
            Effect::Jump(target) => {
                let cases = self
                    .dispatch
                    .get(&part.unit)
                    .and_then(|jumps| jumps.switches.get(&mark.address));
                if let Some(cases) = cases {
                    successors.extend(cases.iter().copied().map(Some));
                    return Exit::Switch;
                }
                let to = self.destination(target).local();
                if to.is_none() && !matches!(target, Target::Direct(_)) {
                    cut.has_pointer_jump |= target == Target::Computed;
                    return Exit::Indirect;
                }
                let callee = to.and_then(|to| self.program.part_at(to)?.symbol);
                cut.has_pointer_jump |= callee.is_some_and(arch::is_indirect_thunk);
                successors.push(to);
                Exit::Next
            }
            Effect::Call(target) => {
                successors.extend(goes_on.filter(|_| self.returns.may_return(target)));
                cut.callees.extend(
                    self.destination(target).local().map(|to| (cut.blocks.len() as u32, to)),
                );
                Exit::Call(None)
            }
            Effect::Kernel => {
                successors.extend(goes_on);
                Exit::Kernel
            }
            Effect::Return => Exit::Return,
            Effect::Halt | Effect::Refers(_) | Effect::Loads(_) => Exit::Kernel,
        }
    }
}
