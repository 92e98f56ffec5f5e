//! Keeps the tree of stacks from growing without end.

use crate::recording::{Frame, FrameId, StackId, Stacks};

/// Stands for the callers that a stack has lost.
pub const MERGED: &str = "[rare callers]";

/// Adds a stack to the tree. Past `limit` nodes, a new stack keeps only its known callers and its
/// innermost frame.
///
/// `frames` are outermost first, and not empty. Also returns whether some had to be left out.
pub fn intern(stacks: &mut Stacks, frames: &[FrameId], limit: usize) -> (StackId, bool) {
    let (&leaf, callers) = frames.split_last().expect("a stack has a frame");
    let nodes = stacks.nodes().len();
    if nodes < limit {
        let caller = callers.iter().fold(None, |caller, &frame| Some(stacks.add(caller, frame)));
        return (stacks.add(caller, leaf), false);
    }
    let mut known = vec![None];
    known.extend(
        frames
            .iter()
            .scan(None, |caller, &frame| Some(*caller.insert(stacks.find(*caller, frame)?)))
            .map(Some),
    );
    if let Some(&Some(stack)) = known.get(frames.len()) {
        return (stack, false);
    }
    // Once the reserve is used up too, only new innermost frames add nodes, and code is finite.
    let merged = stacks.add_frame(Frame::Named(MERGED.into()));
    let fits = |&caller: &Option<StackId>| {
        nodes < limit + limit / 2
            || stacks.find(caller, merged).and_then(|gap| stacks.find(Some(gap), leaf)).is_some()
    };
    let caller = known.into_iter().rfind(fits).flatten();
    let gap = stacks.add(caller, merged);
    (stacks.add(Some(gap), leaf), true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endless_new_stacks_level_off_and_keep_their_innermost_frame() {
        let (mut stacks, mut random) = (Stacks::default(), fastrand::Rng::with_seed(1));
        let frames: Vec<FrameId> =
            (0..20).map(|n| stacks.add_frame(Frame::Named(n.to_string().into()))).collect();
        for _ in 0..5000 {
            let stack: Vec<FrameId> = (0..10).map(|_| frames[random.usize(..20)]).collect();
            let (id, shortened) = intern(&mut stacks, &stack, 1000);
            assert_eq!(stacks.walk(id).next(), stack.last().copied());
            assert_eq!(stacks.walk(id).eq(stack.iter().rev().copied()), !shortened);
        }
        assert!((1500..1530).contains(&stacks.nodes().len()), "{}", stacks.nodes().len());
    }
}
