//! The traits of unproven code that tell how likely it is to run.

use crate::arch::Test;
use crate::cfg::{BlockId, EdgeId, Entrance, Exit, Table};
use crate::coverage::inference::Proof;
use crate::recording::{BranchCondition, Shape};
pub use crate::recording::{Features, Origin};

/// How far to follow a block's forced successors when judging its shape.
const SHAPE_STEPS: usize = 6;

impl Features {
    pub const WEIGHTS: usize = 64;

    pub fn plain(origin: Origin) -> Self {
        Self { origin, ..Self::default() }
    }

    /// Whether it is for code that nothing proven is known to lead to.
    pub fn is_entry(self) -> bool {
        [Origin::Pointer, Origin::Far].map(Self::plain).contains(&self)
    }

    pub fn stage(self) -> usize {
        self.stage.into()
    }

    pub fn at_stage(self, stage: usize) -> Self {
        Self { stage: stage.min(Self::STAGES - 1) as u8, ..self }
    }

    /// The model's weights that apply to it.
    pub fn weights(self) -> [usize; 4] {
        [
            self.origin as usize,
            16 + self.condition as usize,
            32 + self.shape as usize,
            48 + self.stage(),
        ]
    }

    /// Each weight, in log odds, before any probe has been seen.
    pub fn priors() -> [f32; Self::WEIGHTS] {
        let origins = [
            (Origin::Return, 2.5),
            (Origin::Callee, 2.5),
            (Origin::Case, -0.8),
            (Origin::Either, 0.6),
            (Origin::Fall, -0.2),
            (Origin::Taken, -0.6),
            (Origin::Mentioned, -0.7),
            (Origin::Pad, -3.5),
            (Origin::Pointer, -2.5),
            (Origin::Label, 0.0),
            (Origin::Near, -0.7),
            (Origin::Far, -2.5),
        ];
        let conditions = [
            (BranchCondition::Zero, 0.0),
            (BranchCondition::Equal, -0.2),
            (BranchCondition::Unequal, 0.3),
        ];
        let shapes = [
            (Shape::Doomed, -3.0),
            (Shape::Cold, -3.0),
            (Shape::CallsUnseen, -0.7),
            (Shape::CallsCovered, 0.1),
        ];
        let mut priors = [0.0; Self::WEIGHTS];
        origins.into_iter().for_each(|(origin, weight)| priors[origin as usize] = weight);
        conditions
            .into_iter()
            .for_each(|(condition, weight)| priors[16 + condition as usize] = weight);
        shapes.into_iter().for_each(|(shape, weight)| priors[32 + shape as usize] = weight);
        priors
    }

    /// For a block that `from` mentions, supposing that `from` ran.
    pub fn of_mention(table: &Table, from: BlockId, block: BlockId) -> Self {
        let leaves =
            table[from].exit == Exit::Call(None) || table.successors.get(from.index()) == [None];
        let is_code = |&&other: &&BlockId| table[other].entrance != Entrance::LandingPad;
        Self::plain(match table.mentions.get(from.index()).iter().filter(is_code).count() {
            _ if !is_code(&&block) => Origin::Pad,
            1 if leaves => Origin::Callee,
            _ => Origin::Mentioned,
        })
    }

    /// For the target of an edge, supposing that `from` ran.
    pub fn of_edge(table: &Table, proof: &Proof, from: BlockId, edge: EdgeId) -> Self {
        let is_jump = table.successors.range(from.index()).start != edge.index();
        let (origin, condition) = match table[from].exit {
            Exit::Branch(test) => {
                let is_open = |(other, _)| !proof.edge(other).is_covered();
                let origin = match is_jump {
                    _ if proof.block(from).is_covered() && table.edges(from).all(is_open) => {
                        Origin::Either
                    }
                    true => Origin::Taken,
                    false => Origin::Fall,
                };
                (origin, condition_on(test, is_jump))
            }
            Exit::Switch => (Origin::Case, BranchCondition::None),
            _ => return Self::plain(Origin::Return),
        };
        let shape = table.target(edge).map_or(Shape::Plain, |to| shape(table, proof, from, to));
        Self { origin, condition, shape, stage: 0 }
    }
}

fn condition_on(test: Test, is_jump: bool) -> BranchCondition {
    match (test, is_jump) {
        (Test::Zero, true) | (Test::NonZero, false) => BranchCondition::Zero,
        (Test::Zero, false) | (Test::NonZero, true) => BranchCondition::NonZero,
        (Test::Equal, true) | (Test::Unequal, false) => BranchCondition::Equal,
        (Test::Equal, false) | (Test::Unequal, true) => BranchCondition::Unequal,
        (Test::Order, _) => BranchCondition::Order,
    }
}

fn shape(table: &Table, proof: &Proof, from: BlockId, mut block: BlockId) -> Shape {
    let is_hot = |block: BlockId| table[table[block].function].parts[0].contains(&block.0);
    if proof.block(block).is_covered() {
        return Shape::Plain;
    } else if is_hot(from) && !is_hot(block) {
        return Shape::Cold;
    }
    let mut shape = Shape::Plain;
    for _ in 0..SHAPE_STEPS {
        let exit = table[block].exit;
        if let (Exit::Call(Some(callee)), Shape::Plain | Shape::CallsCovered) = (exit, shape) {
            shape = if proof.block(callee).is_covered() {
                Shape::CallsCovered
            } else {
                Shape::CallsUnseen
            };
        }
        match *table.successors.get(block.index()) {
            [] if matches!(exit, Exit::Call(_) | Exit::Kernel) => return Shape::Doomed,
            [Some(next)] if !proof.block(next).is_covered() => block = next,
            [Some(_)] if shape == Shape::Plain => return Shape::Rejoins,
            _ => break,
        }
    }
    shape
}
