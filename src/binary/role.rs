//! Whether a binary is a program, a library, or the loader that can start either.

use object::read::elf::{Dyn, ProgramHeader};
use object::{LittleEndian as LE, Object, ObjectKind, ObjectSymbol, elf};

use super::Binary;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It can only be run, and not be loaded as a library.
    Program,
    /// The dynamic loader, `ld.so`.
    Loader,
    /// A shared library, or a program whose linker did not mark it as one.
    Library,
}

impl Binary {
    pub fn role(&self) -> Role {
        let file = self.elf();
        let segments = || file.elf_program_headers().iter();
        let dynamic = segments().find_map(|segment| segment.dynamic(LE, file.data()).ok()?);
        let is_pie = dynamic.unwrap_or_default().iter().any(|entry| {
            entry.d_tag(LE) == elf::DT_FLAGS_1 && entry.d_val(LE) & elf::DF_1_PIE.0 != 0
        });
        if is_pie || file.kind() == ObjectKind::Executable {
            return Role::Program;
        }
        // The ABI leaves thread-local storage to the loader.
        let is_loader = file.entry() != 0
            && !segments().any(|segment| segment.p_type(LE) == elf::PT_INTERP)
            && file
                .dynamic_symbols()
                .any(|symbol| symbol.is_definition() && symbol.name() == Ok("__tls_get_addr"));
        if is_loader { Role::Loader } else { Role::Library }
    }
}
