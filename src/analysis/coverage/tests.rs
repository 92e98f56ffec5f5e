use super::*;
use crate::binary::Location;
use crate::coverage::inference::Status::{Inferred, NotSeen, Observed};
use crate::recording::Counts;
use crate::recording::fixture::Code::{self, Do, If};
use crate::recording::fixture::Fixture;

fn cover(fixture: Fixture) -> Coverage {
    Coverage::new(&fixture.build(), &Scope::default())
}

fn parts(counts: Counts) -> (u32, u32, u32) {
    (counts.total, counts.observed, counts.inferred)
}

#[test]
fn counts_add_up_by_module_file_and_function() {
    let coverage = cover(Fixture::demo());
    assert_eq!(parts(coverage.totals.blocks), (17, 5, 5));
    assert_eq!(parts(coverage.totals.lines), (16, 5, 5));
    assert_eq!(parts(coverage.totals.functions), (4, 3, 0));
    assert_eq!(coverage.totals.branches.total, 8);
    let [module] = &coverage.modules[..] else { panic!("libc is out of scope") };
    assert_eq!(module.totals, coverage.totals);

    let main = coverage.file("/src/demo/main.c").unwrap();
    assert_eq!(parts(main.totals.lines), (8, 2, 2));
    let statuses = [3, 5, 6, 9].map(|line| main.status(line));
    assert_eq!(statuses, [Some(Inferred), Some(NotSeen), Some(Observed), None]);
    let functions = coverage.functions_in(main).map(|f| (f.name.as_str(), f.status, f.place));
    assert_eq!(
        Vec::from_iter(functions),
        [("main", Observed, Some((2, 3))), ("usage", NotSeen, Some((2, 11)))]
    );
    assert_eq!(parts(coverage.functions[2].totals.lines), (4, 2, 1));
}

#[test]
fn the_conditions_of_a_line_come_in_address_order() {
    let coverage = cover(Fixture::demo());
    let parse = coverage.file("/src/demo/http/parse.c").unwrap();
    let conditions = parse.decisions_at(6).iter().map(|at| (at.block.0, at.status));
    assert_eq!(Vec::from_iter(conditions), [(9, Observed), (10, NotSeen)]);
    let sum = coverage.file("/src/demo/http/sum.c").unwrap();
    assert_eq!(sum.outcomes(&sum.decisions_at(3)[0]), [Inferred, NotSeen]);
}

#[test]
fn a_line_in_two_modules_counts_once_and_is_covered_by_either() {
    let coverage = cover(
        Fixture::new("/srv/a")
            .function("in_a", "/src/shared.h", &[Do(1), Do(2)])
            .library("/srv/libb.so")
            .function("in_b", "/src/shared.h", &[Do(2), Do(3)])
            .ran("in_b", 2),
    );
    assert_eq!(parts(coverage.totals.lines), (3, 1, 0));
    assert_eq!(coverage.files[0].modules.len(), 2);
    assert_eq!(parts(coverage.modules[0].totals.lines), (2, 0, 0));
}

#[test]
fn a_function_and_its_decisions_count_once_over_modules() {
    let code = [If(1), Do(2), Do(3)];
    let fixture = Fixture::new("/srv/a").function("shared", "/src/shared.h", &code);
    let fixture = fixture.program("/srv/b").function("shared", "/src/shared.h", &code);
    let coverage = cover(fixture.ran("shared", 2));
    assert_eq!(parts(coverage.totals.functions), (1, 1, 0));
    assert_eq!(parts(coverage.totals.branches), (2, 0, 1));
    assert_eq!(parts(coverage.functions[0].totals.lines), (3, 1, 1));
    assert_eq!(parts(coverage.modules[0].totals.branches), (2, 0, 0));
    assert_eq!(coverage.files[0].missing_outcomes(1).unwrap(), "not seen going to line 3");
}

/// What is missing on line 1, of two copies. Only the second ran, and only to the line given.
fn missing_in_copies(first: &[Code], second: &[Code], line: u32) -> String {
    let fixture =
        Fixture::new("/srv/a").function("f", "/src/f.c", first).function("f", "/src/f.c", second);
    cover(fixture.ran("f", line)).files[0].missing_outcomes(1).unwrap()
}

#[test]
fn outcomes_of_copies_match_by_line_and_not_by_position() {
    let plain = [If(1), Do(2), Do(3)];
    assert_eq!(missing_in_copies(&plain, &[If(1), Do(3), Do(2)], 3), "not seen going to line 2");
    assert_eq!(missing_in_copies(&plain, &[If(1), Do(3), Do(4)], 3), "not seen going to line 2");
    assert_eq!(
        missing_in_copies(&plain, &[If(1), Do(4), Do(5)], 4),
        "test 1 not seen going to line 2 or to line 3; test 2 not seen going to line 5"
    );
}

#[test]
fn the_operands_of_one_copy_stay_apart() {
    let code = [If(1), If(1), Do(2), Do(3)];
    assert_eq!(
        missing_in_copies(&code, &code, 3),
        "test 1 not seen going on in this line or to line 2; test 2 not seen going to line 2 or to line 3"
    );
}

#[test]
fn a_line_with_time_that_is_not_seen_has_a_cause() {
    let fixture = Fixture::new("/srv/a").function("f", "/src/f.c", &[Do(1), Do(2), Do(3)]);
    let mut recording = fixture.samples("t", &[("f", 1)], 5).build();
    let module = &mut recording.modules[0];
    let blocks = &module.table.as_ref().unwrap().blocks;
    for (address, line) in [(blocks[0].start + 4, 2), (blocks[2].start, 3)] {
        let location = Location { function: "f", declared: None, source: Some(("/src/f.c", line)) };
        Arc::make_mut(&mut module.places).insert(address, &[location]);
    }
    let coverage = Coverage::new(&recording, &Scope::default());
    let causes = Vec::from_iter(coverage.files[0].unproven_time.clone());
    assert_eq!(causes, [(2, UnprovenTime::Moved), (3, UnprovenTime::Unconfirmed)]);
}
