//! The kernel as a module. Its real addresses are a secret, so a function's place in the module is
//! a hash of its name. That also makes recordings from different boots and hosts agree.

use std::fs;
use std::hash::Hasher;
use std::path::Path;

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, ProgramHeader64};

use crate::arch;
use crate::arch::address::{ElfAddress, RuntimeAddress};
use crate::binary::Binary;
use crate::os::process::access;
use crate::recording::KERNEL;
use crate::text::notice::Notice;

/// The size of the module, in which no two of a recording's few thousand names should meet.
const SIZE: u64 = 1 << 32;

/// The kernel's functions, from `/proc/kallsyms`.
pub struct KernelNames {
    names: String,
    /// In order of address: the start of each function, and where `names` has its name.
    functions: Vec<(RuntimeAddress, std::ops::Range<u32>)>,
}

impl KernelNames {
    pub fn read() -> Self {
        Self::parse(&String::from_utf8_lossy(&fs::read("/proc/kallsyms").unwrap_or_default()))
    }

    /// Each line has an address, a letter for its type, a name, and perhaps a kernel module. The
    /// addresses are 0 for a user who may not know them.
    fn parse(symbols: &str) -> Self {
        let (mut names, mut functions) = (String::new(), Vec::new());
        for line in symbols.lines() {
            let mut fields = line.split_ascii_whitespace();
            if let (Some(address), Some("t" | "T" | "w" | "W"), Some(name)) = (fields.next(), fields.next(), fields.next())
                && let Ok(address @ 1..) = u64::from_str_radix(address, 16)
                // The padding before a function has a symbol too, and never runs.
                && !name.starts_with("__pfx_")
            {
                let start = names.len() as u32;
                names.push_str(name);
                functions.push((RuntimeAddress(address), start..names.len() as u32));
            }
        }
        // Of several names for one function, the one with the fewest leading underscores stays.
        let underscores = |name: &std::ops::Range<u32>| {
            names[name.start as usize..].bytes().take_while(|&byte| byte == b'_').count()
        };
        functions.sort_by_key(|(address, name)| (*address, underscores(name)));
        functions.dedup_by_key(|(address, _)| *address);
        Self { names, functions }
    }

    /// Says so if the kernel keeps its names to itself.
    pub fn notice(&self) -> Option<Notice> {
        let remedy = match access::sysctl("kptr_restrict") {
            Some(2..) => "run `sysctl kernel.kptr_restrict=1`, and give sampcov CAP_SYSLOG",
            _ => "give sampcov CAP_SYSLOG, and do not hide /proc/kallsyms from it",
        };
        self.functions
            .is_empty()
            .then(|| Notice::new("the kernel's functions have no names", remedy))
    }

    /// The name of the function that holds an address, and its place in the module.
    pub fn function(&self, address: RuntimeAddress) -> (&str, ElfAddress) {
        let started =
            &self.functions[..self.functions.partition_point(|(start, _)| *start <= address)];
        let name = started
            .last()
            .map_or(KERNEL, |(_, name)| &self.names[name.start as usize..name.end as usize]);
        let mut hasher = twox_hash::XxHash64::default();
        hasher.write(name.as_bytes());
        (name, ElfAddress(hasher.finish() % SIZE))
    }
}

/// An ELF image that has the module's size and no code.
pub(super) fn image() -> Binary {
    let mut bytes = [0; size_of::<FileHeader64<LE>>() + size_of::<ProgramHeader64<LE>>()];
    let (header, rest) =
        object::from_bytes_mut::<FileHeader64<LE>>(&mut bytes).expect("it has room");
    header.e_ident.magic = elf::ELFMAG;
    (header.e_ident.class, header.e_ident.data) = (elf::ELFCLASS64, elf::ELFDATA2LSB);
    header.e_ident.version = elf::EV_CURRENT;
    header.e_type.set(LE, elf::ET_DYN);
    header.e_machine.set(LE, elf::Machine(arch::ELF_MACHINE));
    header.e_phoff.set(LE, size_of::<FileHeader64<LE>>() as u64);
    header.e_phentsize.set(LE, size_of::<ProgramHeader64<LE>>() as u16);
    header.e_phnum.set(LE, 1);
    let (segment, _) = object::from_bytes_mut::<ProgramHeader64<LE>>(rest).expect("it has room");
    segment.p_type.set(LE, elf::PT_LOAD);
    segment.p_memsz.set(LE, SIZE);
    Binary::from_bytes(bytes.into(), Path::new(KERNEL)).expect("the image is valid")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_has_the_same_place_wherever_the_kernel_was_loaded() {
        let symbols = |base: u64| {
            let lines = [
                (0, "T __read"),
                (0, "T read"),
                (0x30, "t __pfx_ext4_sync"),
                (0x40, "t ext4_sync\t[ext4]"),
                (0x50, "D jiffies"),
            ];
            KernelNames::parse(
                &lines.map(|(offset, rest)| format!("{:x} {rest}\n", base + offset)).concat(),
            )
        };
        let (here, there) = (symbols(0xffff_0000), symbols(0xffff_7000));
        let names =
            [0xffff_0000, 0xffff_003f, 0xffff_0060].map(|at| here.function(RuntimeAddress(at)).0);
        assert_eq!(names, ["read", "read", "ext4_sync"]);
        assert_eq!(
            here.function(RuntimeAddress(0xffff_0041)),
            there.function(RuntimeAddress(0xffff_7044))
        );
        assert!(image().image().contains(&here.function(RuntimeAddress(0xffff_0041)).1));
    }

    #[test]
    fn hidden_addresses_leave_one_name_for_all() {
        let hidden = KernelNames::parse("0000000000000000 T read\n");
        assert!(
            hidden.notice().is_some() && hidden.function(RuntimeAddress(0xffff_0000)).0 == KERNEL
        );
    }
}
