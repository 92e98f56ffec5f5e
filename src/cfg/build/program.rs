//! Divides a module's code into parts, decodes them, and groups the parts into functions.

use std::ops::Range;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::links::Links;
use super::pads::Pads;
use crate::arch::address::ElfAddress;
use crate::arch::{self, Effect, Mark, Scan, Target};
use crate::binary::{Binary, DebugInfo, Symbols};

pub struct Program<'a> {
    pub binary: &'a Binary,
    pub links: Links,
    pub pads: Pads,
    /// In order of address, without overlap, none empty.
    pub parts: Vec<Part<'a>>,
    /// The parts of each function, the one with the entry first.
    pub units: Vec<Vec<usize>>,
}

/// A stretch of code that has a symbol or an unwind entry, or that lies between such stretches.
pub struct Part<'a> {
    pub range: Range<ElfAddress>,
    pub bytes: &'a [u8],
    /// Mangled.
    pub symbol: Option<&'a str>,
    pub scan: Scan,
    /// It has no size, or another part starts inside it, so it may not end where its function does.
    pub is_open_ended: bool,
    pub unit: usize,
}

/// A part before it is decoded.
struct Span {
    range: Range<ElfAddress>,
    is_open_ended: bool,
    is_gap: bool,
}

impl<'a> Program<'a> {
    pub fn read(debug: &'a DebugInfo) -> Self {
        let (binary, symbols) = (&**debug.binary(), debug.symbols());
        let (links, pads) = rayon::join(|| Links::read(binary), || Pads::read(binary));
        let decode = |span: Span| {
            let start = span.range.start;
            let bytes = binary.bytes_at(start).get(..(span.range.end - start) as usize)?;
            let mut scan = arch::scan(bytes, start, &links.absolute);
            // A gap that does not decode is data. One that does may hold several functions.
            if scan.size == 0 || span.is_gap && scan.size < bytes.len() {
                return None;
            }
            scan.unsure |= span.is_gap;
            let symbol = symbols.at(start).filter(|symbol| symbol.range.start == start);
            Some(Part {
                range: start..start + scan.size as u64,
                bytes: &bytes[..scan.size],
                symbol: symbol.map(|symbol| symbols.name(symbol)),
                scan,
                is_open_ended: span.is_open_ended,
                unit: 0,
            })
        };
        let parts =
            spans(binary, symbols, &links.code).into_par_iter().filter_map(decode).collect();
        let mut program = Self { binary, links, pads, parts, units: Vec::new() };
        program.group();
        program.allow_for_patches();
        program
    }

    pub fn part_at(&self, address: ElfAddress) -> Option<&Part<'a>> {
        self.index_at(address).map(|index| &self.parts[index])
    }

    fn index_at(&self, address: ElfAddress) -> Option<usize> {
        let index =
            self.parts.partition_point(|part| part.range.start <= address).checked_sub(1)?;
        self.parts[index].range.contains(&address).then_some(index)
    }

    pub fn parts_of(&self, unit: usize) -> impl Iterator<Item = &Part<'a>> + Clone {
        self.units[unit].iter().map(|&part| &self.parts[part])
    }

    pub fn marks(&self, unit: usize) -> impl Iterator<Item = &Mark> {
        self.parts_of(unit).flat_map(|part| &part.scan.marks)
    }

    pub fn holds(&self, unit: usize, address: ElfAddress) -> bool {
        self.parts_of(unit).any(|part| part.range.contains(&address))
    }

    pub fn entry(&self, unit: usize) -> ElfAddress {
        self.parts[self.units[unit][0]].range.start
    }

    /// Nothing can be inferred about a function whose code in memory is not the file's.
    fn allow_for_patches(&mut self) {
        for patch in self.binary.patches_for_graph() {
            let Some(index) = self.index_at(patch) else { continue };
            self.parts[index].scan.unsure = true;
            self.links.redirected.insert(self.entry(self.parts[index].unit));
        }
    }

    /// Puts each `name.cold` with the `name` that jumps to it, or else with the only `name`.
    fn group(&mut self) {
        let mut parents: FxHashMap<&str, Vec<usize>> =
            self.parts.iter().filter_map(|part| Some((part.parent_name()?, Vec::new()))).collect();
        self.units = Vec::with_capacity(self.parts.len());
        for (index, part) in
            self.parts.iter().enumerate().filter(|(_, part)| part.parent_name().is_none())
        {
            if let Some(named) = part.symbol.and_then(|name| parents.get_mut(name)) {
                named.push(self.units.len());
            }
            self.units.push(vec![index]);
        }
        for (index, cold) in self.parts.iter().enumerate() {
            let Some(named) = cold.parent_name().and_then(|name| parents.get(name)) else {
                continue;
            };
            let jumps_there = |&&unit: &&usize| {
                self.marks(unit).filter_map(jump_target).any(|to| cold.range.contains(&to))
            };
            match named.iter().find(|unit| named.len() == 1 || jumps_there(unit)) {
                Some(&unit) => self.units[unit].push(index),
                None => self.units.push(vec![index]),
            }
        }
        for (unit, parts) in self.units.iter().enumerate() {
            parts.iter().for_each(|&part| self.parts[part].unit = unit);
        }
    }
}

impl<'a> Part<'a> {
    pub fn starts_instruction(&self, address: ElfAddress) -> bool {
        self.scan.starts.contains((address - self.range.start) as usize)
    }

    /// Whether control can run off its end into whatever comes next.
    pub fn falls_off(&self) -> bool {
        let last = self.scan.marks.iter().rfind(|mark| mark.ends_block());
        let padded = |mark: &&Mark| {
            let rest = &self.bytes[(mark.end() - self.range.start) as usize..];
            arch::padding(rest) == rest.len()
        };
        match last.filter(padded).map(|mark| mark.effect) {
            Some(Effect::Jump(_) | Effect::Return | Effect::Halt) => false,
            // A compiler ends a function with a call only if that call cannot return.
            Some(Effect::Call(_)) => self.is_open_ended,
            _ => true,
        }
    }

    fn parent_name(&self) -> Option<&'a str> {
        self.symbol?.split_once(".cold").map(|(parent, _)| parent)
    }
}

/// Where a direct jump goes, conditional or not.
pub fn jump_target(mark: &Mark) -> Option<ElfAddress> {
    match mark.effect {
        Effect::Jump(Target::Direct(target)) | Effect::Branch(target, _) => Some(target),
        _ => None,
    }
}

fn spans(binary: &Binary, symbols: &Symbols, sections: &[Range<ElfAddress>]) -> Vec<Span> {
    let mut known = binary.function_ranges().to_vec();
    known.extend(symbols.all().iter().map(|symbol| symbol.range.clone()));
    known.sort_unstable_by_key(|range| (range.start, std::cmp::Reverse(range.end)));
    known.dedup_by_key(|range| range.start);

    let mut spans = Vec::with_capacity(known.len());
    for section in sections {
        let position = |address| known.partition_point(|range| range.start < address);
        let inside = &known[position(section.start)..position(section.end)];
        let gap = |from: ElfAddress, to: ElfAddress| {
            let bytes = binary.bytes_at(from).get(..(to - from) as usize)?;
            let start = from + arch::padding(bytes) as u64;
            let is_code = bytes[(start - from) as usize..].iter().any(|&byte| byte != 0);
            is_code.then_some(Span { range: start..to, is_open_ended: false, is_gap: true })
        };
        spans.extend(gap(section.start, inside.first().map_or(section.end, |range| range.start)));
        let mut reach = section.start;
        for (index, range) in inside.iter().enumerate() {
            let next = inside.get(index + 1).map_or(section.end, |range| range.start);
            reach = reach.max(if range.is_empty() { next } else { range.end });
            spans.push(Span {
                range: range.start..reach.min(next),
                is_open_ended: reach > next || range.is_empty(),
                is_gap: false,
            });
            spans.extend(gap(reach.min(next), next));
        }
    }
    spans
}
