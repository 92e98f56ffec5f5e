//! One function as its source has it: the graph that walks go through. It holds no address, so
//! copies of a function have equal graphs. Every number is an index into one of its lists.

use serde::{Deserialize, Serialize};

/// The node at which a call begins.
pub const ENTRY: usize = 0;
/// The variable that stands for a linear code sequence: a jump's target defines it, and a jump
/// that is taken uses it. So the pairs of this variable are the LCSAJs.
pub const SEQUENCE: usize = 0;
/// The most conditions of one decision.
pub const MOST_CONDITIONS: usize = u64::BITS as usize;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Graph {
    /// All lines are of this file. Line 0 is code from elsewhere, or that the compiler added.
    pub file: String,
    pub line: u32,
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
    pub decisions: Vec<Decision>,
    pub switches: Vec<usize>,
    pub loops: Vec<Loop>,
    pub variables: Vec<String>,
    pub sites: Vec<Site>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Node {
    pub kind: NodeKind,
    pub line: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum NodeKind {
    Entry,
    /// Where a caught exception lands.
    Handler,
    LoopHead,
    /// A condition or a switch.
    Test,
    /// A return, or a call that never returns.
    Exit,
}

/// The straight code from one node to the next.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Edge {
    pub from: usize,
    pub to: usize,
    /// The first line that it leads to.
    pub line: u32,
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Step {
    Define(u32),
    Use(u32),
    /// A call, at which the steps so far are confirmed, as it may not return. Its number is no index.
    Call(u32),
}

/// A line that defines or uses a variable.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Site {
    pub variable: usize,
    pub line: u32,
    pub is_in_condition: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Decision {
    pub line: u32,
    /// How a sentence names it.
    pub name: String,
    /// In order of evaluation.
    pub conditions: Vec<Condition>,
    /// Whether outcome 1 is known to be true, and 0 false, for it and its conditions.
    pub is_oriented: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Condition {
    pub line: u32,
    pub name: String,
    /// Both by outcome.
    pub edges: [usize; 2],
    pub next: [Next; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Next {
    Condition(usize),
    Outcome(bool),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Loop {
    pub line: u32,
    pub head: usize,
    pub nodes: Vec<usize>,
    /// The edges from its test into its body. Without any, the body begins at the head.
    pub into_body: Vec<usize>,
}

impl Graph {
    /// Whether every index is in range, as it may not be in a damaged file.
    pub fn is_valid(&self) -> bool {
        let (is_node, is_edge) =
            (|&node: &usize| node < self.nodes.len(), |&edge: &usize| edge < self.edges.len());
        let is_step = |step: &Step| match *step {
            Step::Define(site) | Step::Use(site) => (site as usize) < self.sites.len(),
            Step::Call(_) => true,
        };
        let is_decision = |Decision { conditions, .. }: &Decision| {
            (1..=MOST_CONDITIONS).contains(&conditions.len())
                && conditions.iter().enumerate().all(|(own, condition)| {
                    let goes_on = |next: &Next| match *next {
                        Next::Condition(next) => own < next && next < conditions.len(),
                        Next::Outcome(_) => true,
                    };
                    condition.edges.iter().all(is_edge) && condition.next.iter().all(goes_on)
                })
        };
        is_node(&ENTRY)
            && (self.edges.iter())
                .all(|it| is_node(&it.from) && is_node(&it.to) && it.steps.iter().all(is_step))
            && self.decisions.iter().all(is_decision)
            && self.switches.iter().all(is_node)
            && self.loops.iter().all(|it| {
                is_node(&it.head)
                    && it.nodes.iter().all(is_node)
                    && it.into_body.iter().all(is_edge)
            })
            && self.sites.iter().all(|site| site.variable < self.variables.len())
    }
}
