//! The functions of the source, and the code of each compiled or inlined copy of them.

use std::ops::Range;

use gimli::UnitOffset;
use indexmap::IndexMap;
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::entries::{self, Entry, Lineage};
use super::functions::Functions;
use super::units::UnitKey;
use super::{UnitRef, Units, inlined};
use crate::arch::address::ElfAddress;
use crate::binary::{DebugInfo, demangle};
use crate::text::names::without_arguments;

/// How rustc names the body of an `async fn`, which it compiles apart from the function.
const ASYNC_BODY: &str = "{async_fn#";

/// The name of a C++ lambda's body.
const LAMBDA: &str = "operator()";

#[derive(Debug, Default)]
pub struct Copies {
    pub functions: Vec<Declaration>,
    /// A copy comes before those that are inlined into it, and its pieces stand together.
    pub pieces: Vec<Piece>,
}

#[derive(Debug)]
pub struct Declaration {
    pub name: String,
    /// The file and line, if the debug info has them.
    pub place: Option<(String, u32)>,
    /// Tells it from other functions of that line. All instances of a template have the same.
    pub label: String,
}

/// One range of the code of one copy.
#[derive(Debug)]
pub struct Piece {
    /// An index into `Copies::functions`.
    pub function: u32,
    pub code: Range<ElfAddress>,
    pub is_inlined: bool,
    /// The piece before it belongs to another copy.
    pub starts_copy: bool,
}

#[derive(PartialEq, Eq, Hash)]
struct Identity {
    place: Option<(String, u32)>,
    label: String,
    /// Without a place, only copies of one DWARF entry are known to be one function.
    entry: Option<(UnitKey, UnitOffset)>,
}

/// A name that is not demangled yet, as most are met in many units.
struct Name {
    text: String,
    has_instances: bool,
}

#[derive(Default)]
struct Found {
    names: IndexMap<Identity, Name, FxBuildHasher>,
    pieces: Vec<Piece>,
}

impl DebugInfo {
    /// Reads all of the DWARF, in parallel.
    pub fn copies(&self) -> Copies {
        let Some(units) = self.units() else { return Copies::default() };
        let headers = units.index().units.par_iter().with_max_len(1);
        let scan = |unit: UnitRef| scan(self, units, unit);
        let found = headers.filter_map(|(header, _)| inlined::in_unit(units, header, scan));
        let Found { names, pieces } = found.reduce(Found::default, Found::append);
        let declare = |(Identity { place, label, .. }, name): (Identity, Name)| {
            let full = demangle(&name.text);
            let name = if name.has_instances { without_arguments(&full) } else { full };
            Declaration { name, place, label }
        };
        let functions = Vec::from_iter(names).into_par_iter().map(declare).collect();
        let mut copies = Copies { functions, pieces };
        copies.join_async_bodies();
        copies
    }
}

fn scan(debug: &DebugInfo, units: &Units, unit: UnitRef) -> Found {
    let (mut found, mut namer) = (Found::default(), Functions::default());
    let mut known = FxHashMap::default();
    let is_copy = |tag| tag == gimli::DW_TAG_subprogram || tag == gimli::DW_TAG_inlined_subroutine;
    let walk = entries::each(unit, is_copy, |copy: &Entry, _| {
        let ranges = entries::code_of(debug, unit, copy);
        if ranges.is_empty() {
            return;
        }
        let origin = entries::origin(units, unit, copy).unwrap_or((unit, copy.offset()));
        let key = (units.key(origin.0), origin.1);
        let function = *known.entry(key).or_insert_with(|| {
            let lineage = Lineage::read(units, origin);
            let linkage_name = lineage.text(gimli::DW_AT_linkage_name);
            let own_name = without_arguments(&lineage.text(gimli::DW_AT_name)?);
            // gcc says where a lambda is only on its type.
            let is_unplaced = own_name == LAMBDA && lineage.value(gimli::DW_AT_decl_line).is_none();
            let around = is_unplaced.then(|| namer.enclosing(debug, &lineage)).flatten();
            let declaration = around.as_ref().unwrap_or(&lineage);
            let label = label(own_name, declaration, linkage_name.as_deref());
            let place = namer.declared(units, declaration);
            let text = linkage_name.or_else(|| namer.name(debug, unit, copy).map(str::to_owned))?;
            let identity = Identity { entry: place.is_none().then_some(key), place, label };
            Some(found.add(identity, Name { text, has_instances: false }))
        });
        let Some(function) = function else { return };
        let is_inlined = copy.tag() == gimli::DW_TAG_inlined_subroutine;
        for (index, code) in ranges.into_iter().enumerate() {
            found.pieces.push(Piece { function, code, is_inlined, starts_copy: index == 0 });
        }
    });
    if walk.is_err() {
        debug.note_damage("some inlined functions cannot be found");
    }
    found
}

/// The function's own name, and what else it takes to tell those of one line apart.
fn label(mut label: String, function: &Lineage, linkage_name: Option<&str>) -> String {
    let column = || function.value(gimli::DW_AT_decl_column)?.1.udata_value();
    if label == LAMBDA {
        // gcc gives its column, and clang numbers it in its symbol.
        let number =
            || Some(without_arguments(&demangle(linkage_name?)).rsplit_once('#')?.1.into());
        let clang_number = || Some(linkage_name?.rsplit_once("$_")?.1.into());
        let mark: String = column()
            .map(|at| at.to_string())
            .or_else(clang_number)
            .or_else(number)
            .unwrap_or_default();
        label.push(' ');
        label.extend(mark.chars().take_while(char::is_ascii_digit));
    } else if let Some(symbol) = linkage_name
        .filter(|it| may_name_an_impl(it))
        .and_then(|it| rustc_demangle::try_demangle(it).ok())
    {
        // One `derive` or macro can implement several traits that have a method of one name.
        let name = format!("{symbol:#}");
        let plain = without_arguments(&name);
        let implemented = plain.split_once(" as ").or_else(|| name.split_once("<impl "));
        if let Some(name) = implemented.and_then(|(_, rest)| rest.split(['<', '>', ' ']).next()) {
            label = format!("{name}::{label}");
        }
    }
    label
}

/// In Rust's older mangling, the name of a trait's method always has an escaped `<`.
fn may_name_an_impl(symbol: &str) -> bool {
    !symbol.starts_with("_ZN") || symbol.contains("$LT$")
}

impl Found {
    fn add(&mut self, identity: Identity, name: Name) -> u32 {
        let entry = self.names.entry(identity);
        let index = entry.index() as u32;
        let differs = |known: &mut Name| {
            known.has_instances |= name.has_instances || known.text != name.text;
        };
        entry.and_modify(differs).or_insert(name);
        index
    }

    fn append(mut self, other: Self) -> Self {
        if self.names.is_empty() {
            return other;
        }
        let add = |(identity, name)| self.add(identity, name);
        let indexes: Vec<u32> = other.names.into_iter().map(add).collect();
        let moved = |piece: Piece| Piece { function: indexes[piece.function as usize], ..piece };
        self.pieces.extend(other.pieces.into_iter().map(moved));
        self
    }
}

impl Copies {
    /// Gives the code of each `async fn`'s body to the function of that name that comes before it.
    fn join_async_bodies(&mut self) {
        let is_body = |function: &Declaration| function.label.contains(ASYNC_BODY);
        if !self.functions.iter().any(is_body) {
            return;
        }
        let mut by_name = FxHashMap::<_, Vec<u32>>::default();
        for (function, index) in self.functions.iter().zip(0..) {
            by_name.entry(without_arguments(&function.name)).or_default().push(index);
        }
        let place = |index: u32| self.functions[index as usize].place.as_ref();
        let outer = |body: &Declaration| {
            let (file, line) = body.place.as_ref()?;
            let name = without_arguments(&body.name);
            let namesakes = by_name.get(name.rsplit_once("::")?.0)?.iter().copied();
            let before =
                |&index: &u32| place(index).is_some_and(|at| at.0 == *file && at.1 <= *line);
            namesakes.filter(before).max_by_key(|&index| place(index))
        };
        let outers =
            self.functions.iter().map(|it| Some(it).filter(|it| is_body(it)).and_then(outer));
        let outers: Vec<Option<u32>> = outers.collect();
        for piece in &mut self.pieces {
            piece.function = outers[piece.function as usize].unwrap_or(piece.function);
        }
    }
}
