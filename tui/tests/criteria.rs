//! The pane of `--criteria`, and its totals.

use sampcov::recording::walks::graph::*;
use sampcov::recording::walks::{Asked, Finding, Walked, Way};

use super::*;

/// `eventful`, in which `parse` was traced, and its test was seen to be true.
pub fn traced(asked: Asked) -> Recording {
    use NodeKind::{Entry, Exit, Test};
    let edge = |from, to, line, steps: &[Step]| Edge { from, to, line, steps: steps.to_vec() };
    let condition = |name: &str, edges, next| Condition { line: 6, name: name.into(), edges, next };
    let [no, yes] = [false, true].map(Next::Outcome);
    let nodes = [(Entry, 4), (Test, 6), (Test, 6), (Exit, 9)];
    let graph = Graph {
        file: "/src/demo/http/parse.c".into(),
        line: 5,
        nodes: nodes.map(|(kind, line)| Node { kind, line }).into(),
        edges: vec![
            edge(0, 1, 5, &[Step::Define(0)]),
            edge(1, 3, 9, &[]),
            edge(1, 2, 6, &[]),
            edge(2, 3, 9, &[]),
            edge(2, 3, 7, &[Step::Use(1)]),
        ],
        decisions: vec![Decision {
            line: 6,
            name: "`it->length > 4 && it->text[0] == 'G'`".into(),
            conditions: vec![
                condition("`it->length > 4`", [1, 2], [no, Next::Condition(1)]),
                condition("`it->text[0] == 'G'`", [3, 4], [no, yes]),
            ],
            is_oriented: true,
        }],
        variables: vec![String::new(), "it".into()],
        sites: [5, 7].map(|line| Site { variable: 1, line, is_in_condition: false }).into(),
        ..Graph::default()
    };
    let way = Way { outcome: true, ..Way::default() }.with(0, true).with(1, true);
    let findings = [0, 2, 4].map(Finding::Edge).into_iter().chain([
        Finding::Evaluation { decision: 0, way },
        Finding::Pair { definition: 0, usage: 1 },
        Finding::Path(vec![0, 2, 4]),
        Finding::Call(vec![(2, 1), (4, 1)]),
    ]);
    let mut recording = eventful();
    let program = &mut recording.modules[0];
    let entry = program.table.as_ref().unwrap().blocks[8].start;
    let walked = Walked { asked, findings: findings.collect(), ..Walked::default() };
    Arc::make_mut(&mut program.traps.walks).insert((entry, Arc::new(graph)), walked);
    recording
}

#[test]
fn the_pane_follows_the_line_widens_to_the_function_and_gives_way() {
    let mut dashboard = Dashboard::live(traced(Asked::ALL));
    dashboard.press("j\n");
    dashboard.shows("parse, complexity 3");
    dashboard.shows("○ false");
    dashboard.press("j");
    dashboard.shows("● `it` as set on line 5 reached line 7");
    assert!(!dashboard.text().contains("Truth table"));
    dashboard.press("j");
    dashboard.shows("This line has no units");
    dashboard.press("c");
    dashboard.shows("Truth table");
    dashboard.shows("● line 6: `it->length");
    dashboard.press("lG");
    dashboard.shows("● `it` as set");
    dashboard.shows("Line 8 ");
    dashboard.press("a");
    assert!(!dashboard.text().contains("complexity"));
    dashboard.press("c");
    dashboard.shows("[function]");
    dashboard.press("c");
    assert!(!dashboard.text().contains("complexity"));
}

#[test]
fn only_the_criteria_that_were_asked_for_appear() {
    let mut dashboard = Dashboard::live(traced(Asked { dataflow: true, ..Asked::default() }));
    dashboard.shows("100% du_pairs");
    assert!(!dashboard.text().contains("mcdc"));
    dashboard.press("j\nc");
    dashboard.shows("Def-use pairs  1 / 1");
    assert!(!dashboard.text().contains("Truth table"));

    let mut dashboard = Dashboard::live(eventful());
    dashboard.press("j\nc");
    dashboard.shows("record with --criteria");
}

#[test]
fn live_coverage_grows_with_walks_and_traps_alone() {
    let mut recording = traced(Asked::ALL);
    let mut dashboard = Dashboard::live(recording.clone());
    dashboard.shows("0.0% mcdc");
    let walks = Arc::make_mut(&mut recording.modules[0].traps.walks);
    let way = Way::default().with(0, false);
    walks.values_mut().next().unwrap().findings.insert(Finding::Evaluation { decision: 0, way });
    dashboard.show(recording, Some(Live::default()));
    dashboard.shows("50.0% mcdc");

    let mut dashboard = Dashboard::live(Fixture::demo().build());
    dashboard.show(Fixture::demo().build_armed(&["usage"]), Some(Live::default()));
    dashboard.shows("2 not run");
}
