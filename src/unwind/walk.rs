//! The walk from frame to frame. It reads only the sample and what `Code` tells it.

use super::rule::{Rule, Stack};
use super::site::{Arrival, Site};
use super::{Kind, Step};
use crate::arch::address::{ElfAddress, RuntimeAddress};
use crate::arch::frames::{CallSite, STACK_ALIGNMENT, WORD};
use crate::arch::{Layout, Registers};

/// More than fit in any sample. Only signal frames that form a loop get this far.
const MOST_FRAMES: usize = 1 << 14;
/// The largest frame, in words, that is expected of a function that start-up code calls.
const START_UP_FRAME_WORDS: usize = 24;

/// The code of one process.
pub trait Code {
    /// `None` if nothing can run at the address.
    fn site(&mut self, address: RuntimeAddress, returning: bool) -> Option<&Site>;
}

enum End {
    Entry,
    /// The stack's copy or the means to go on ran out.
    Cut,
    /// CFI led to something that cannot be a caller. Some rule on the way was wrong, as happens
    /// in hand-written assembly, and there is no telling which.
    Contradiction,
    /// CFI led to a return address of 0. That is how many coroutine libraries end a stack, but a
    /// wrong rule could find a zero too.
    Zero,
}

/// What the outermost frame so far would be, if no caller is found for it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Outermost {
    /// Its call is known to lead to the frame inside it, or it is no return address.
    #[default]
    Certain,
    /// Its return address follows a call, which a planted one may do by chance.
    Unconfirmed,
    /// Its return address looks planted, so it is the entry of a coroutine.
    Planted,
}

/// Replaces `steps` with the frames, and returns whether they reach the thread's entry.
pub fn walk(
    code: &mut impl Code,
    registers: Registers,
    bytes: &[u8],
    steps: &mut Vec<Step>,
) -> bool {
    steps.clear();
    let stack = Stack { start: registers.sp().unwrap_or_default().0, bytes };
    let mut outermost = Outermost::default();
    let end = follow(code, registers, stack, steps, &mut outermost);
    if let End::Contradiction | End::Zero = end {
        steps.iter_mut().skip(1).for_each(|step| step.proven = false);
    }
    if let Some(last) = steps.last_mut() {
        last.proven &= outermost == Outermost::Certain;
        if outermost == Outermost::Planted {
            last.kind = Kind::Interrupted;
        }
    }
    matches!(end, End::Entry | End::Zero) || outermost == Outermost::Planted
}

fn follow(
    code: &mut impl Code,
    mut registers: Registers,
    stack: Stack,
    steps: &mut Vec<Step>,
    outermost: &mut Outermost,
) -> End {
    let (mut kind, mut proven) = (Kind::Sampled, true);
    let mut inner_function = None;
    while let (Some(address), Some(sp)) = (registers.ip(), registers.sp())
        && steps.len() < MOST_FRAMES
    {
        let returning = kind == Kind::Returning;
        let site = code.site(address, returning);
        let Some(mut site) = site.filter(|site| site.arrival != Arrival::Impossible) else {
            if !returning {
                steps.push(Step { address, code: None, kind, proven: false });
                *outermost = Outermost::Certain;
            }
            return match returning && proven {
                true if address.0 == 0 && sp.0 % STACK_ALIGNMENT == 0 => End::Zero,
                true => End::Contradiction,
                false => End::Cut,
            };
        };
        let inner = steps.last().and_then(|step| step.code);
        let inner = inner.filter(|inner| site.code.is_some_and(|code| code.0 == inner.0));
        let enters_inner = |call| inner.and(inner_function).map(CallSite::Direct) == Some(call);
        *outermost = match site.arrival {
            Arrival::After(call) if !enters_inner(call) && !site.starts_process => {
                Outermost::Unconfirmed
            }
            Arrival::AfterOrPlanted(call) if !enters_inner(call) => Outermost::Planted,
            _ => Outermost::Certain,
        };
        // A call can be the last instruction of its function.
        let is_other_callee = site.only_callee.as_ref().is_some_and(|callee| {
            !inner.is_some_and(|(_, inside)| (callee.start..=callee.end).contains(&inside))
        });
        proven &= !returning || !(is_other_callee || *outermost == Outermost::Planted);
        steps.push(Step {
            address,
            code: site.code,
            kind: if returning && site.arrival == Arrival::Planted {
                Kind::Interrupted
            } else {
                kind
            },
            proven: proven
                && (!returning
                    || matches!(site.arrival, Arrival::After(_) | Arrival::AfterOrPlanted(_))),
        });
        if site.rule.is_outermost() {
            return End::Entry;
        }
        inner_function = site.function;

        let mut base = site.rule.base(&registers, stack);
        if let (None, Some(function), Some(size)) = (base, site.function, site.least_size) {
            proven = false;
            base = guess_base(code, sp + size, function, stack);
            let Some(same) = code.site(address, returning) else { break };
            site = same;
        }
        let (from_cfi, signal, in_module) =
            (site.rule.from_cfi, site.rule.signal, site.code.is_some());
        proven &= from_cfi;
        let mut caller = base.map(|base| site.rule.caller(base, &registers, stack));
        let return_address = caller.and_then(|caller| caller.ip());
        if !from_cfi && !returning && return_address.is_none() {
            // With neither CFI nor a frame pointer, it is most likely a leaf written in assembly.
            let leaf = Rule::guess(Layout::LEAF);
            caller = leaf.base(&registers, stack).map(|base| leaf.caller(base, &registers, stack));
        } else if !from_cfi && in_module && !return_address.is_some_and(|it| is_caller(code, it)) {
            caller = find_start_up_code(code, sp, stack).or(caller);
        }
        let Some(caller) = caller else { break };

        // A handler may have a stack of its own, and `vfork` keeps its return address off the stack.
        if !signal && caller.sp() < Some(sp + u64::from(returning)) {
            // Start-up code clears the frame pointer, to end the chain.
            let ended = registers.get(Registers::FRAME_POINTER) == Some(0);
            let chained = steps.last().is_some_and(|step| !step.proven) && !from_cfi;
            return if ended && chained { End::Entry } else { End::Cut };
        }
        kind = if signal { Kind::Interrupted } else { Kind::Returning };
        registers = caller;
    }
    End::Cut
}

fn is_caller(code: &mut impl Code, return_address: RuntimeAddress) -> bool {
    code.site(return_address, true).is_some_and(|site| site.arrival != Arrival::Impossible)
}

/// Each base that a frame could have from `least` on, with its return address.
fn possible_frames(
    least: RuntimeAddress,
    stack: Stack,
) -> impl Iterator<Item = (RuntimeAddress, RuntimeAddress)> {
    (least.0..u64::MAX).step_by(WORD as usize).map_while(move |base| {
        let word = stack.word(base.wrapping_add_signed(Layout::RETURN_ADDRESS_OFFSET))?;
        Some((RuntimeAddress(base), RuntimeAddress(word)))
    })
}

/// Finds a frame's base without the register that holds it, which a blocked thread does not show.
/// The return address is where the prologue left it or, if the frame grew, further up.
fn guess_base(
    code: &mut impl Code,
    least: RuntimeAddress,
    function: ElfAddress,
    stack: Stack,
) -> Option<u64> {
    let (base, _) = possible_frames(least, stack).find(|&(base, return_address)| {
        code.site(return_address, true).is_some_and(|site| match site.arrival {
            Arrival::After(CallSite::Direct(callee)) if callee == function => true,
            arrival => base == least && arrival != Arrival::Impossible,
        })
    })?;
    Some(base.0)
}

/// The first function of a thread never returns, so its code does not show the size of its frame.
/// But its caller is the outermost frame, and lies just above.
fn find_start_up_code(code: &mut impl Code, sp: RuntimeAddress, stack: Stack) -> Option<Registers> {
    let mut frames = possible_frames(sp + WORD, stack).take(START_UP_FRAME_WORDS);
    let (base, return_address) = frames.find(|&(_, return_address)| {
        let site = code.site(return_address, true);
        site.is_some_and(|it| matches!(it.arrival, Arrival::After(_)) && it.rule.is_outermost())
    })?;
    Some(Registers::at(return_address, base))
}
