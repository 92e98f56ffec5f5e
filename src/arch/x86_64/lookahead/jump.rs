//! Where one jump leads, so that a tracer can take it in a stopped thread's place.

use iced_x86::{FlowControl, MemorySize, OpKind};

use super::{Machine, Registers, RuntimeAddress, decoder};

/// `code` is the jump at the registers' instruction pointer, and `load` reads a word of memory.
/// `None` for any other instruction, and for a jump that would fault.
pub fn jump_target(
    code: &[u8],
    registers: &Registers,
    load: impl FnOnce(RuntimeAddress) -> Option<u64>,
) -> Option<RuntimeAddress> {
    let jump = decoder(code, registers.ip()?.0).decode();
    let machine = Machine {
        registers: *registers,
        flags: registers.flags(),
        stack_start: 0,
        stack: &[],
        stores: Vec::new(),
    };
    let target = match jump.flow_control() {
        FlowControl::ConditionalBranch if jump.is_jcc_short_or_near() => {
            let is_taken = machine.holds(jump.condition_code())?;
            if is_taken { jump.near_branch_target() } else { jump.next_ip() }
        }
        FlowControl::UnconditionalBranch => jump.near_branch_target(),
        FlowControl::IndirectBranch if jump.op0_kind() == OpKind::Register => {
            machine.read(&jump, 0)?
        }
        FlowControl::IndirectBranch if jump.memory_size() == MemorySize::QwordOffset => {
            let slot = jump.virtual_address(0, 0, |part, _, _| machine.address_part(part))?;
            load(RuntimeAddress(slot))?
        }
        _ => return None,
    };
    Some(RuntimeAddress(target))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `rax` is 3, and each word of memory holds its own address plus one.
    fn target(code: &[u8], flags: u64) -> Option<u64> {
        let registers = Registers::from_perf(&[3, 0, 0, 0, 0, 0, 0, 0, 0x1000, flags]);
        jump_target(code, &registers, |slot| Some(slot.0 + 1)).map(|target| target.0)
    }

    #[test]
    fn each_kind_of_jump_is_followed() {
        let (je, zero) = ([0x74, 0x10], 1 << 6);
        assert_eq!((target(&je, zero), target(&je, 0)), (Some(0x1012), Some(0x1002)));
        assert_eq!(target(&[0xeb, 0x10], 0), Some(0x1012));
        let through_rax = [0x3e, 0xff, 0xe0];
        assert_eq!(target(&through_rax, 0), Some(3));
        let through_table = [0xff, 0x24, 0xc5, 0x00, 0x20, 0, 0];
        assert_eq!(target(&through_table, 0), Some(0x2000 + 3 * 8 + 1));
        assert_eq!(target(&[0xc3], 0), None);
    }
}
