use gimli::X86_64;

use super::*;

const START: u64 = 0x1000;

/// The transfers, as offsets into the code, from `rax`, `rcx`, clear flags and this stack.
fn follow(code: &[u8], rax: u64, rcx: u64, stack: &[u64]) -> Vec<(u64, u64)> {
    let mut registers = Registers::from_perf(&[rax, 0, rcx, 0, 0, 0, 0, 0x8000, START, 0x202]);
    registers.set(X86_64::RDX, None);
    let stack: Vec<u8> = stack.iter().flat_map(|word| word.to_le_bytes()).collect();
    let bytes = |address: RuntimeAddress| {
        code.get(address.0.wrapping_sub(START) as usize..).unwrap_or_default()
    };
    let transfers = Lookahead::default().follow(&registers, &stack, bytes);
    transfers.iter().map(|transfer| (transfer.from.0 - START, transfer.to.0 - START)).collect()
}

#[test]
fn each_comparison_at_each_width_agrees_with_arithmetic() {
    let mut random = fastrand::Rng::with_seed(1);
    // cmp al, cl; cmp ax, cx; cmp eax, ecx; cmp rax, rcx
    let widths: [(&[u8], u32); 4] = [
        (&[0x38, 0xc8], 8),
        (&[0x66, 0x39, 0xc8], 16),
        (&[0x39, 0xc8], 32),
        (&[0x48, 0x39, 0xc8], 64),
    ];
    for (compare, bits) in widths.into_iter().cycle().take(2000) {
        let mut value = || {
            [0, 1, u64::MAX, 1 << (bits - 1), random.u64(..)][random.usize(..5)]
                .wrapping_sub(random.u64(..2))
        };
        let (a, b) = (value(), value());
        let (ua, ub) = (a << (64 - bits), b << (64 - bits));
        let (sa, sb) = (ua as i64, ub as i64);
        let (overflows, negative) = (sa.checked_sub(sb).is_none(), sa.wrapping_sub(sb) < 0);
        let jumps = [
            (0x70, overflows),
            (0x72, ua < ub),
            (0x74, ua == ub),
            (0x76, ua <= ub),
            (0x78, negative),
            (0x7c, sa < sb),
            (0x7e, sa <= sb),
        ];
        for (opcode, taken) in
            jumps.into_iter().flat_map(|(opcode, taken)| [(opcode, taken), (opcode + 1, !taken)])
        {
            let from = compare.len() as u64;
            let transfers = follow(&[compare, &[opcode, 16]].concat(), a, b, &[]);
            assert_eq!(
                transfers,
                [(from, from + if taken { 18 } else { 2 })],
                "{opcode:x} {a:x} {b:x} {bits}"
            );
        }
    }
}

#[test]
fn a_load_or_an_instruction_that_is_not_modelled_ends_the_proof() {
    let test_and_jump = [0x85, 0xc0, 0x74, 16];
    assert_eq!(follow(&test_and_jump, 0, 0, &[]), [(2, 20)]);
    // mov eax, [rsp]; imul eax, ecx; mov eax, edx; mov ah, 1; syscall
    for before in
        [&[0x8b, 0x04, 0x24][..], &[0x0f, 0xaf, 0xc1], &[0x89, 0xd0], &[0xb4, 1], &[0x0f, 0x05]]
    {
        assert_eq!(follow(&[before, &test_and_jump].concat(), 0, 0, &[0]), [], "{before:x?}");
    }
    // inc ecx; je
    assert_eq!(follow(&[0xff, 0xc1, 0x74, 16], 0, 0, &[]), []);
}

#[test]
fn a_narrow_write_keeps_the_rest_of_the_register_unless_it_has_32_bits() {
    // mov al, cl or mov eax, ecx; test rax, rax; je
    assert_eq!(follow(&[0x88, 0xc8, 0x48, 0x85, 0xc0, 0x74, 16], 1 << 40, 0, &[]), [(5, 7)]);
    assert_eq!(follow(&[0x89, 0xc8, 0x48, 0x85, 0xc0, 0x74, 16], 1 << 40, 0, &[]), [(5, 23)]);
}

#[test]
fn a_return_goes_to_the_saved_address_unless_that_was_written_over() {
    // pop rax; ret; jmp rax
    assert_eq!(
        follow(&[0x58, 0xc3, 0xff, 0xe0], 0, 0, &[START + 40, START + 2]),
        [(1, 2), (2, 40)]
    );
    // mov [rsp], rax; ret
    assert_eq!(follow(&[0x48, 0x89, 0x04, 0x24, 0xc3], 0, 0, &[START + 9]), []);
}
