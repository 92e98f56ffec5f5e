//! Exception landing pads, from the call-site tables in `.gcc_except_table`.

use std::ops::Range;

use gimli::{DwEhPe, EndianSlice, LittleEndian, Pointer, Reader};

use crate::arch::address::ElfAddress;
use crate::binary::{Binary, descriptions};

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

#[derive(Default)]
pub struct Pads {
    /// Stretches of calls, each with the pad where an exception from them lands, sorted.
    pub sites: Vec<(Range<ElfAddress>, ElfAddress)>,
    /// Functions whose pads could not be read.
    pub unreadable: Vec<ElfAddress>,
}

impl Pads {
    pub fn read(binary: &Binary) -> Self {
        let mut pads = Self::default();
        let Some((section, bases)) = binary.eh_frame() else { return pads };
        for entry in descriptions(&section, &bases) {
            let (start, Some(table)) = (ElfAddress(entry.initial_address()), entry.lsda()) else {
                continue;
            };
            let read = match table {
                Pointer::Direct(0) => Some(()),
                Pointer::Direct(table) => {
                    pads.read_sites(start, binary.bytes_at(ElfAddress(table)))
                }
                Pointer::Indirect(_) => None,
            };
            pads.unreadable.extend(read.is_none().then_some(start));
        }
        pads.sites.sort_unstable_by_key(|(calls, _)| calls.start);
        pads
    }

    pub fn for_call(&self, call: ElfAddress) -> Option<ElfAddress> {
        let index = self.sites.partition_point(|(calls, _)| calls.start <= call).checked_sub(1)?;
        let (calls, pad) = &self.sites[index];
        calls.contains(&call).then_some(*pad)
    }

    fn read_sites(&mut self, function: ElfAddress, table: &[u8]) -> Option<()> {
        let mut table = Bytes::new(table, LittleEndian);
        // Pads are counted from the function's start unless the header names another base.
        DwEhPe(table.read_u8().ok()?).is_absent().then_some(())?;
        if !DwEhPe(table.read_u8().ok()?).is_absent() {
            table.read_uleb128().ok()?;
        }
        let encoding = DwEhPe(table.read_u8().ok()?);
        let length = table.read_uleb128().ok()?;
        let mut sites = table.split(usize::try_from(length).ok()?).ok()?;
        while !sites.is_empty() {
            let mut field = || match encoding {
                gimli::DW_EH_PE_uleb128 => sites.read_uleb128().ok(),
                gimli::DW_EH_PE_udata4 | gimli::DW_EH_PE_sdata4 => {
                    sites.read_u32().ok().map(u64::from)
                }
                _ => None,
            };
            let (start, length, pad) = (function + field()?, field()?, field()?);
            sites.read_uleb128().ok()?;
            if pad != 0 {
                self.sites.push((start..start + length, function + pad));
            }
        }
        Some(())
    }
}
