//! The evidence of `--criteria`.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::walk_graph::Graph;
use super::{Importance, Malformed, Section, require};
use crate::arch::address::ElfAddress;
use crate::recording::Module;
use crate::recording::walks as live;

#[derive(Serialize, Deserialize)]
pub struct Walks(Vec<Function>);

#[derive(Serialize, Deserialize)]
struct Function {
    entry: u64,
    graph: Graph,
    /// Conditions, loops, paths and data flow.
    asked: [bool; 4],
    is_partial: bool,
    findings: Vec<Finding>,
    by_test: Vec<(String, Vec<Finding>)>,
    reachable: Option<Vec<Finding>>,
}

#[derive(Serialize, Deserialize)]
enum Finding {
    Edge(usize),
    Evaluation { decision: usize, evaluated: u64, values: u64, outcome: bool },
    Stay { in_loop: usize, runs: u8 },
    Path(Vec<usize>),
    Call(Vec<(usize, u32)>),
    Pair { definition: u32, usage: u32 },
}

impl Section for Walks {
    type Owner = Module;
    const NAME: &str = "walks";
    const IMPORTANCE: Importance = Importance::Notable;

    fn is_needed(module: &Module) -> bool {
        !module.traps.walks.is_empty()
    }

    fn save(module: &Module) -> Self {
        let functions = module.traps.walks.iter().map(|((entry, graph), walked)| {
            let live::Asked { conditions, loops, paths, dataflow } = walked.asked;
            Function {
                entry: entry.0,
                graph: Graph::from(&**graph),
                asked: [conditions, loops, paths, dataflow],
                is_partial: walked.is_partial,
                findings: saved(&walked.findings),
                by_test: walked.by_test.iter().map(|it| (it.0.to_string(), saved(it.1))).collect(),
                reachable: walked.reachable.as_deref().map(saved),
            }
        });
        Self(functions.collect())
    }

    fn load(self, module: &mut Module) -> Result<(), Malformed> {
        let walks = Arc::make_mut(&mut module.traps.walks);
        for Function { entry, graph, asked, is_partial, findings, by_test, reachable } in self.0 {
            let graph = live::graph::Graph::from(graph);
            require(graph.is_valid(), "the graph of a function refers to what it does not have")?;
            let [conditions, loops, paths, dataflow] = asked;
            let walked = live::Walked {
                asked: live::Asked { conditions, loops, paths, dataflow },
                findings: loaded(findings),
                is_partial,
                by_test: by_test.into_iter().map(|it| (it.0.into(), loaded(it.1))).collect(),
                reachable: reachable.map(loaded).map(Arc::new),
            };
            walks.insert((ElfAddress(entry), Arc::new(graph)), walked);
        }
        Ok(())
    }
}

fn saved(findings: &BTreeSet<live::Finding>) -> Vec<Finding> {
    let save = |finding| match finding {
        live::Finding::Edge(edge) => Finding::Edge(edge),
        live::Finding::Evaluation { decision, way: live::Way { evaluated, values, outcome } } => {
            Finding::Evaluation { decision, evaluated, values, outcome }
        }
        live::Finding::Stay { in_loop, runs } => Finding::Stay { in_loop, runs },
        live::Finding::Path(edges) => Finding::Path(edges),
        live::Finding::Call(counts) => Finding::Call(counts),
        live::Finding::Pair { definition, usage } => Finding::Pair { definition, usage },
    };
    findings.iter().cloned().map(save).collect()
}

fn loaded(findings: Vec<Finding>) -> BTreeSet<live::Finding> {
    let load = |finding| match finding {
        Finding::Edge(edge) => live::Finding::Edge(edge),
        Finding::Evaluation { decision, evaluated, values, outcome } => {
            live::Finding::Evaluation { decision, way: live::Way { evaluated, values, outcome } }
        }
        Finding::Stay { in_loop, runs } => live::Finding::Stay { in_loop, runs },
        Finding::Path(edges) => live::Finding::Path(edges),
        Finding::Call(counts) => live::Finding::Call(counts),
        Finding::Pair { definition, usage } => live::Finding::Pair { definition, usage },
    };
    findings.into_iter().map(load).collect()
}
