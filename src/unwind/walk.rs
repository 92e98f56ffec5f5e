//! The walk from frame to frame. It reads only the sample and what `Code` tells it.

use super::rule::{Rule, Stack};
use super::site::{Arrival, Prologue, Site};
use super::{Kind, Step};
use crate::arch::Registers;
use crate::arch::address::RuntimeAddress;
use crate::arch::frames::{CallSite, WORD};

/// More than fit in any sample. Only signal frames that form a loop get this far.
const MOST_FRAMES: usize = 1 << 14;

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
    let end = follow(code, registers, stack, steps);
    if let End::Contradiction = end {
        steps.iter_mut().skip(1).for_each(|step| step.proven = false);
    }
    matches!(end, End::Entry)
}

fn follow(
    code: &mut impl Code,
    mut registers: Registers,
    stack: Stack,
    steps: &mut Vec<Step>,
) -> End {
    let (mut kind, mut proven) = (Kind::Sampled, true);
    while let Some(address) = registers.ip()
        && steps.len() < MOST_FRAMES
    {
        let returning = kind == Kind::Returning;
        let site = code.site(address, returning);
        let Some(mut site) = site.filter(|site| site.arrival != Arrival::Impossible) else {
            if !returning {
                steps.push(Step { address, code: None, kind, proven: false });
            }
            return if returning && proven { End::Contradiction } else { End::Cut };
        };
        steps.push(Step {
            address,
            code: site.code,
            kind: if returning && site.arrival == Arrival::Planted {
                Kind::Interrupted
            } else {
                kind
            },
            proven: proven && (!returning || matches!(site.arrival, Arrival::After(_))),
        });
        if site.rule.is_outermost() {
            return End::Entry;
        }

        let Some(sp) = registers.sp() else { break };
        let mut base = site.rule.base(&registers, stack);
        if let (None, Some(prologue)) = (base, site.prologue) {
            proven = false;
            base = guess_base(code, sp, prologue, stack);
            let Some(same) = code.site(address, returning) else { break };
            site = same;
        }
        proven &= site.rule.from_cfi;
        let mut caller = base.map(|base| site.rule.caller(base, &registers, stack));
        if !returning && !site.rule.from_cfi && caller.and_then(|caller| caller.ip()).is_none() {
            // With neither CFI nor a frame pointer, it is most likely a leaf written in assembly.
            caller = Some(Rule::frameless(WORD).caller((sp + WORD).0, &registers, stack));
        }
        let Some(caller) = caller else { break };

        // A handler may have a stack of its own, and `vfork` keeps its return address off the stack.
        if !site.rule.signal && caller.sp() < Some(sp + u64::from(returning)) {
            // Start-up code clears the frame pointer, to end the chain.
            let ended = registers.get(Registers::FRAME_POINTER) == Some(0);
            let chained = steps.last().is_some_and(|step| !step.proven) && !site.rule.from_cfi;
            return if ended && chained { End::Entry } else { End::Cut };
        }
        kind = if site.rule.signal { Kind::Interrupted } else { Kind::Returning };
        registers = caller;
    }
    End::Cut
}

/// Finds a frame's base without the register that holds it, which a blocked thread does not show.
/// The return address is where the prologue left it or, if the frame grew, further up.
fn guess_base(
    code: &mut impl Code,
    sp: RuntimeAddress,
    prologue: Prologue,
    stack: Stack,
) -> Option<u64> {
    let least = sp.0.checked_add(prologue.size)?;
    let bases = (least..u64::MAX).step_by(WORD as usize);
    let mut slots = bases.map_while(|base| Some((base, stack.word(base - WORD)?)));
    let found = slots.find(|&(base, word)| {
        code.site(RuntimeAddress(word), true).is_some_and(|site| match site.arrival {
            Arrival::After(CallSite::Direct(callee)) if callee == prologue.function => true,
            arrival => base == least && arrival != Arrival::Impossible,
        })
    });
    Some(found?.0)
}
