//! Reading DWARF: line rows for coverage, and inline chains for hotspots.

mod copies;
mod entries;
mod functions;
mod inlined;
mod locator;
mod paths;
mod reader;
mod rows;
mod scopes;
mod section;
mod split;
mod units;
mod variables;

pub use inlined::{Inlined, inlined};
pub use locator::Locator;
pub use rows::{Row, Rows, rows};
pub use units::Units;
pub use variables::{FrameLayout, Position, UnoptimisedUnit};

use reader::Reader;

type Dwarf = gimli::Dwarf<Reader>;
type Unit = gimli::Unit<Reader>;
type UnitRef<'a> = gimli::UnitRef<'a, Reader>;
