//! A function's graph in the `walks` section. `recording/walks/graph.rs` explains the fields.

use serde::{Deserialize, Serialize};

use crate::recording::walks::graph as live;

#[derive(Serialize, Deserialize)]
pub struct Graph {
    file: String,
    line: u32,
    /// Each with its line.
    nodes: Vec<(NodeKind, u32)>,
    edges: Vec<Edge>,
    decisions: Vec<Decision>,
    switches: Vec<usize>,
    loops: Vec<Loop>,
    variables: Vec<String>,
    /// The variable, the line, and whether it is in a condition.
    sites: Vec<(usize, u32, bool)>,
}

#[derive(Serialize, Deserialize)]
struct Edge {
    from: usize,
    to: usize,
    line: u32,
    steps: Vec<Step>,
}

#[derive(Serialize, Deserialize)]
struct Decision {
    line: u32,
    name: String,
    conditions: Vec<Condition>,
    is_oriented: bool,
}

#[derive(Serialize, Deserialize)]
struct Condition {
    line: u32,
    name: String,
    edges: [usize; 2],
    next: [Next; 2],
}

#[derive(Serialize, Deserialize)]
struct Loop {
    line: u32,
    head: usize,
    nodes: Vec<usize>,
    into_body: Vec<usize>,
}

/// Declares an enum of the format, and its conversions from and to the live one of that name.
macro_rules! stored_enum {
    ($name:ident { $($variant:ident $(($value:ident: $kind:ty))?),+ }) => {
        #[derive(Serialize, Deserialize)]
        enum $name {
            $($variant $(($kind))?),+
        }

        impl From<live::$name> for $name {
            fn from(live: live::$name) -> Self {
                match live {
                    $(live::$name::$variant $(($value))? => Self::$variant $(($value))?),+
                }
            }
        }

        impl From<$name> for live::$name {
            fn from(stored: $name) -> Self {
                match stored {
                    $($name::$variant $(($value))? => Self::$variant $(($value))?),+
                }
            }
        }
    };
}

stored_enum!(NodeKind { Entry, Handler, LoopHead, Test, Exit });
stored_enum!(Step { Define(site: u32), Use(site: u32), Call(number: u32) });
stored_enum!(Next { Condition(place: usize), Outcome(value: bool) });

fn each<A, B>(list: Vec<A>, convert: impl Fn(A) -> B) -> Vec<B> {
    list.into_iter().map(convert).collect()
}

impl From<&live::Graph> for Graph {
    fn from(graph: &live::Graph) -> Self {
        let live::Graph { file, line, nodes, edges, decisions, switches, loops, variables, sites } =
            graph.clone();
        let condition = |live::Condition { line, name, edges, next }| Condition {
            line,
            name,
            edges,
            next: next.map(Into::into),
        };
        Self {
            file,
            line,
            nodes: each(nodes, |it| (it.kind.into(), it.line)),
            edges: each(edges, |live::Edge { from, to, line, steps }| Edge {
                from,
                to,
                line,
                steps: each(steps, Into::into),
            }),
            decisions: each(decisions, |live::Decision { line, name, conditions, is_oriented }| {
                Decision { line, name, conditions: each(conditions, condition), is_oriented }
            }),
            switches,
            loops: each(loops, |live::Loop { line, head, nodes, into_body }| Loop {
                line,
                head,
                nodes,
                into_body,
            }),
            variables,
            sites: each(sites, |it| (it.variable, it.line, it.is_in_condition)),
        }
    }
}

impl From<Graph> for live::Graph {
    fn from(graph: Graph) -> Self {
        let Graph { file, line, nodes, edges, decisions, switches, loops, variables, sites } =
            graph;
        let condition = |Condition { line, name, edges, next }| live::Condition {
            line,
            name,
            edges,
            next: next.map(Into::into),
        };
        Self {
            file,
            line,
            nodes: each(nodes, |(kind, line)| live::Node { kind: kind.into(), line }),
            edges: each(edges, |Edge { from, to, line, steps }| live::Edge {
                from,
                to,
                line,
                steps: each(steps, Into::into),
            }),
            decisions: each(decisions, |Decision { line, name, conditions, is_oriented }| {
                live::Decision { line, name, conditions: each(conditions, condition), is_oriented }
            }),
            switches,
            loops: each(loops, |Loop { line, head, nodes, into_body }| live::Loop {
                line,
                head,
                nodes,
                into_body,
            }),
            variables,
            sites: each(sites, |(variable, line, is_in_condition)| live::Site {
                variable,
                line,
                is_in_condition,
            }),
        }
    }
}
