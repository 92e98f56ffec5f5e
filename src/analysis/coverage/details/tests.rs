//! The details of this function, after the one call `sum(1, 9)`:
//!
//! ```c
//! 1  int sum(int n, int limit) {
//! 2      int total = 0;
//! 3      while (n > 0
//! 4             && total < limit)
//! 5          total += n--;
//! 6      return total;
//! 7  }
//! ```

use std::sync::Arc;

use super::*;
use crate::recording::fixture::Code::Do;
use crate::recording::fixture::Fixture;
use crate::recording::walks::graph::*;
use crate::recording::walks::{Asked, Finding, Walked, Way};
use crate::scope::Scope;

fn graph() -> Graph {
    use NodeKind::*;
    use Step::{Define, Use};
    let nodes = [(Entry, 1), (LoopHead, 3), (Test, 3), (Test, 4), (Exit, 7)];
    let edge = |from, to, line, steps: &[Step]| Edge { from, to, line, steps: steps.to_vec() };
    let condition =
        |line, name: &str, edges, next| Condition { line, name: name.into(), edges, next };
    let [no, yes] = [false, true].map(Next::Outcome);
    Graph {
        file: "/sum.c".into(),
        line: 1,
        nodes: nodes.map(|(kind, line)| Node { kind, line }).into(),
        edges: vec![
            edge(0, 1, 2, &[Define(0)]),
            edge(1, 2, 3, &[]),
            edge(2, 4, 6, &[Use(2)]),
            edge(2, 3, 4, &[]),
            edge(3, 4, 6, &[Use(2)]),
            edge(3, 1, 5, &[Define(1)]),
        ],
        decisions: vec![Decision {
            line: 3,
            name: "`n > 0 && total < limit`".into(),
            conditions: vec![
                condition(3, "`n > 0`", [2, 3], [no, Next::Condition(1)]),
                condition(4, "`total < limit`", [4, 5], [no, yes]),
            ],
            is_oriented: true,
        }],
        loops: vec![Loop { line: 3, head: 1, nodes: vec![1, 2, 3], into_body: vec![5] }],
        variables: vec![String::new(), "total".into()],
        sites: [2, 5, 6].map(|line| Site { variable: 1, line, is_in_condition: false }).into(),
        ..Graph::default()
    }
}

fn cover(graph: Graph, asked: Asked) -> Coverage {
    let goes_on = Way { outcome: true, ..Way::default() }.with(0, true).with(1, true);
    let ways = [goes_on, Way::default().with(0, false)];
    let findings = ([0, 1, 2, 3, 5].map(Finding::Edge).into_iter())
        .chain(ways.map(|way| Finding::Evaluation { decision: 0, way }))
        .chain([Finding::Stay { in_loop: 0, runs: 1 }, Finding::Pair { definition: 1, usage: 2 }])
        .chain([vec![0, 1, 3, 5], vec![1, 2]].map(Finding::Path))
        .chain([Finding::Call(vec![(2, 1), (3, 1), (5, 1)])]);
    let walked = Walked { asked, findings: findings.collect(), ..Walked::default() };
    let code = [1, 2, 3, 4, 5, 6].map(Do);
    let mut recording = Fixture::new("/srv/app").function("sum", "/sum.c", &code).build();
    let program = &mut recording.modules[0];
    let entry = program.table.as_ref().unwrap().blocks[0].start;
    program.traps.armed =
        program.table.as_deref().map(crate::recording::Armed::nothing).map(Arc::new);
    Arc::make_mut(&mut program.traps.walks).insert((entry, Arc::new(graph)), walked);
    Coverage::new(&recording, &Scope::default())
}

fn rows(table: &TruthTable) -> Vec<String> {
    let words = |Row { cells, outcome, is_seen }: &Row| {
        let cells = Vec::from_iter(cells.iter().map(Cell::to_string)).join(", ");
        format!("{cells}: {outcome}{}", if *is_seen { ", seen" } else { "" })
    };
    table.rows.iter().map(words).collect()
}

fn counts(details: &Details) -> Vec<(&'static str, usize, usize)> {
    details.sections.iter().map(|it| (it.criterion.name(), it.covered, it.total)).collect()
}

#[test]
fn a_function_has_its_table_loops_paths_and_pairs() {
    let coverage = cover(graph(), Asked::ALL);
    let details = coverage.functions[0].details();
    assert_eq!(details.complexity, Some(3));
    let [table] = details.truth_tables[..] else { panic!("{details:?}") };
    assert_eq!(
        rows(table),
        ["true, true: true, seen", "true, false: false", "false, -: false, seen"]
    );
    let columns = table.conditions.iter().map(|it| (it.name.as_str(), it.matters));
    assert_eq!(Vec::from_iter(columns), [("`n > 0`", true), ("`total < limit`", false)]);
    let expected = [
        ("decisions", 2, 2),
        ("conditions", 3, 4),
        ("mcdc", 1, 2),
        ("loops", 1, 4),
        ("basis_paths", 1, 3),
        ("acyclic_paths", 2, 6),
        ("du_pairs", 1, 2),
    ];
    assert_eq!(counts(&details), expected);
}

#[test]
fn a_line_has_only_what_is_about_it() {
    let coverage = cover(graph(), Asked::ALL);
    let at = |line| coverage.details_at(&coverage.files[0], line);
    assert_eq!(counts(&at(1)), [("basis_paths", 1, 3), ("acyclic_paths", 2, 6)]);
    assert_eq!(counts(&at(2)), [("du_pairs", 0, 1)]);
    assert_eq!(counts(&at(4)), [("conditions", 1, 2), ("mcdc", 0, 1)]);
    assert_eq!([1, 2].map(|line| at(line).complexity), [Some(3), None]);
    assert_eq!([2, 3, 4].map(|line| at(line).truth_tables.len()), [0, 1, 1]);
    assert_eq!(
        Vec::from_iter(at(6).sections[0].units.iter().map(|unit| unit.text.as_str())),
        [
            "`total` as set on line 2 never reached line 6",
            "`total` as set on line 5 reached line 6"
        ]
    );
    assert!(at(7).is_empty());
}

#[test]
fn only_what_was_asked_for_is_shown() {
    let coverage = cover(graph(), Asked { loops: true, ..Asked::default() });
    let details = coverage.functions[0].details();
    assert_eq!((counts(&details), details.truth_tables.len()), (vec![("loops", 1, 4)], 0));
    let plain = Coverage::new(&Fixture::demo().build(), &Scope::default());
    assert!(plain.functions.iter().all(|function| function.details().is_empty()));
}

#[test]
fn a_table_claims_no_truth_that_is_not_known() {
    let mut graph = graph();
    graph.decisions[0].is_oriented = false;
    let coverage = cover(graph, Asked::ALL);
    let expected = [
        "to condition 2, to line 5: to line 5, seen",
        "to condition 2, to line 6: to line 6",
        "to line 6, -: to line 6, seen",
    ];
    assert_eq!(rows(coverage.functions[0].details().truth_tables[0]), expected);
}

#[test]
fn a_table_says_how_many_rows_probes_cannot_see() {
    let note = |reachable: Option<&[Way]>| {
        let findings = |ways: &[Way]| {
            Arc::new(ways.iter().map(|&way| Finding::Evaluation { decision: 0, way }).collect())
        };
        let reachable = reachable.map(findings);
        let walked = Walked { asked: Asked::ALL, reachable, ..Walked::default() };
        truth_tables(&graph(), &walked)[0].note()
    };
    assert_eq!(note(None), None);
    let note = note(Some(&[Way::default().with(0, false)])).unwrap();
    assert!(note.starts_with("Beyond the reach of probes: 2 of 3 rows."), "{note}");
}
