//! The name and declaration of the function that a DWARF entry is a copy of.

use gimli::{AttributeValue, UnitOffset};
use rustc_hash::FxHashMap;

use super::entries::{self, Entry, Lineage};
use super::scopes::Scopes;
use super::units::UnitKey;
use super::{UnitRef, Units, paths};
use crate::binary::{DebugInfo, demangle};

/// Scopes beyond this many are left out of a name.
const MAX_SCOPES: usize = 32;

/// Remembers what it finds, since a function has many copies.
#[derive(Default)]
pub struct Functions {
    names: FxHashMap<(UnitKey, UnitOffset), Option<String>>,
    scopes: FxHashMap<UnitKey, Scopes>,
    paths: FxHashMap<(UnitKey, u64), Option<String>>,
}

impl Functions {
    /// As `demangle` would give it for the function's symbol, wherever that can be known.
    pub fn name(&mut self, debug: &DebugInfo, unit: UnitRef, copy: &Entry) -> Option<&str> {
        let units = debug.units()?;
        let place = entries::origin(units, unit, copy).unwrap_or((unit, copy.offset()));
        let key = (units.key(place.0), place.1);
        let scopes = &mut self.scopes;
        let name = self.names.entry(key).or_insert_with(|| {
            let function = Lineage::read(units, place);
            if let Some(name) = linkage_name(&function) {
                return Some(name);
            }
            if is_c(place.0) {
                return own_name(&function);
            }
            let symbols = debug.symbols();
            let compiled = scopes_of(scopes, debug, units, unit).copy_of(key);
            if let Some(symbol) = compiled.and_then(|address| symbols.at(address)) {
                return Some(demangle(symbols.name(symbol)));
            }
            let (unit, declaration) = function.declaration()?;
            let around = scopes_of(scopes, debug, units, *unit).around(declaration.offset());
            let around =
                around.take(MAX_SCOPES).map(|offset| Lineage::read(units, (*unit, offset)));
            Some(qualify(own_name(&function)?, around))
        });
        name.as_deref()
    }

    /// The file and line where a function is declared.
    pub fn declared(&mut self, units: &Units, function: &Lineage) -> Option<(String, u32)> {
        let line = function.value(gimli::DW_AT_decl_line)?.1.udata_value()?;
        let (unit, AttributeValue::FileIndex(index)) = function.value(gimli::DW_AT_decl_file)?
        else {
            return None;
        };
        let file = self.paths.entry((units.key(unit), index)).or_insert_with(|| {
            let unit = units.with_files(unit)?;
            paths::file_path(unit, unit.line_program.as_ref()?.header(), index)
        });
        Some((file.clone()?, line.try_into().ok().filter(|&line| line != 0)?))
    }

    /// The function, type or namespace in which a function is declared.
    pub fn enclosing<'a>(
        &mut self,
        debug: &'a DebugInfo,
        function: &Lineage<'a>,
    ) -> Option<Lineage<'a>> {
        let (units, (unit, declaration)) = (debug.units()?, function.declaration()?);
        let scopes = scopes_of(&mut self.scopes, debug, units, *unit);
        Some(Lineage::read(units, (*unit, scopes.around(declaration.offset()).next()?)))
    }
}

fn scopes_of<'a>(
    known: &'a mut FxHashMap<UnitKey, Scopes>,
    debug: &DebugInfo,
    units: &Units,
    unit: UnitRef,
) -> &'a Scopes {
    known.entry(units.key(unit)).or_insert_with(|| Scopes::read(debug, units, unit))
}

fn linkage_name(function: &Lineage) -> Option<String> {
    let name = function.text(gimli::DW_AT_linkage_name);
    Some(demangle(&name.or_else(|| function.text(gimli::DW_AT_MIPS_linkage_name))?))
}

fn own_name(function: &Lineage) -> Option<String> {
    Some(demangle(&function.text(gimli::DW_AT_name)?))
}

/// Puts the names of scopes, which come innermost first, before a name.
fn qualify<'a>(mut name: String, scopes: impl Iterator<Item = Lineage<'a>>) -> String {
    for scope in scopes {
        if let Some(complete) = linkage_name(&scope) {
            return format!("{complete}::{name}");
        }
        let unnamed = match scope.declaration() {
            Some((_, entry)) if entry.tag() == gimli::DW_TAG_namespace => "(anonymous namespace)",
            _ if name.starts_with("operator()") => "{lambda}",
            _ => "{unnamed type}",
        };
        name = format!("{}::{name}", scope.text(gimli::DW_AT_name).as_deref().unwrap_or(unnamed));
    }
    name
}

/// In C, a function's own name is all of its name.
fn is_c(unit: UnitRef) -> bool {
    use gimli::{DW_LANG_C, DW_LANG_C11, DW_LANG_C17, DW_LANG_C89, DW_LANG_C99};
    let root = unit.entry(unit.header.root_offset()).ok();
    matches!(
        root.and_then(|root| root.attr_value(gimli::DW_AT_language)),
        Some(AttributeValue::Language(
            DW_LANG_C | DW_LANG_C89 | DW_LANG_C99 | DW_LANG_C11 | DW_LANG_C17
        ))
    )
}
