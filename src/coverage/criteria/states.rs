//! The states that a function's calls have been in, and where each hit led from them. A hit that
//! has come in the same state before shows nothing new, so it costs one look-up. Makes no system call.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::Hit;
use super::walk::Walk;

/// Further states are not shared, so that memory stays bounded.
const MOST_STATES: usize = 1 << 13;

#[derive(Clone)]
pub(super) enum State {
    Shared(usize),
    Own(Box<Walk>),
}

pub(super) struct States {
    walks: IndexSet<Walk, FxBuildHasher>,
    /// By state: each hit, the next state, and whether the hit ended a call that was seen whole.
    moves: Vec<Vec<(Hit, usize, bool)>>,
}

impl Default for State {
    /// Nothing is known.
    fn default() -> Self {
        Self::Shared(0)
    }
}

impl Default for States {
    fn default() -> Self {
        Self { walks: IndexSet::from_iter([Walk::default()]), moves: vec![Vec::new()] }
    }
}

impl States {
    /// Makes a move that has been made before. Returns whether it ended a whole call.
    #[inline]
    pub fn repeat(&self, state: &mut State, hit: Hit) -> Option<bool> {
        let State::Shared(from) = state else { return None };
        let &(_, to, is_whole) = self.moves[*from].iter().find(|it| it.0 == hit)?;
        *from = to;
        Some(is_whole)
    }

    /// Makes any other move. `work_out` moves a walk on by the hit, and returns as `repeat` does.
    pub fn learn(
        &mut self,
        state: &mut State,
        hit: Hit,
        work_out: impl FnOnce(&mut Walk) -> bool,
    ) -> bool {
        let from = match state {
            State::Shared(from) => *from,
            State::Own(walk) => return work_out(walk),
        };
        let mut walk = self.walks[from].clone();
        let is_whole = work_out(&mut walk);
        if self.walks.len() < MOST_STATES || self.walks.contains(&walk) {
            let (to, _) = self.walks.insert_full(walk);
            self.moves.resize_with(self.walks.len(), Vec::new);
            self.moves[from].push((hit, to, is_whole));
            *state = State::Shared(to);
        } else {
            *state = State::Own(Box::new(walk));
        }
        is_whole
    }
}
