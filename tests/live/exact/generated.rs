//! `--criteria` on seeded random programs, against a direct evaluation of their source.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::criteria::{fraction, function, run, unoptimised};
use crate::support::{Program, Sandbox};

pub const FUNCTIONS: usize = 60;

/// Each operand tests the bit of its own number.
enum Expression {
    Operand(usize),
    Not(Box<Self>),
    Joined(Box<Self>, &'static str, Box<Self>),
}

/// The value of each operand that was evaluated, and the outcome.
type Evaluation = (Vec<(usize, bool)>, bool);

impl Expression {
    fn random(rng: &mut Rng, operands: std::ops::Range<usize>) -> Self {
        let plain = if operands.len() == 1 {
            Self::Operand(operands.start)
        } else {
            let middle = rng.usize(operands.start + 1..operands.end);
            let [left, right] = [operands.start..middle, middle..operands.end]
                .map(|it| Self::random(rng, it).into());
            Self::Joined(left, ["&&", "||"][rng.usize(..2)], right)
        };
        if rng.usize(..4) == 0 { Self::Not(plain.into()) } else { plain }
    }

    fn source(&self) -> String {
        match self {
            Self::Operand(number) => format!("bit(bits, {number})"),
            Self::Not(inner) => format!("!{}", inner.source()),
            Self::Joined(left, with, right) => {
                format!("({} {with} {})", left.source(), right.source())
            }
        }
    }

    fn evaluate(&self, bits: u32, values: &mut Vec<(usize, bool)>) -> bool {
        match self {
            Self::Operand(number) => {
                values.push((*number, bits >> number & 1 == 1));
                bits >> number & 1 == 1
            }
            Self::Not(inner) => !inner.evaluate(bits, values),
            Self::Joined(left, "&&", right) => {
                left.evaluate(bits, values) && right.evaluate(bits, values)
            }
            Self::Joined(left, _, right) => {
                left.evaluate(bits, values) || right.evaluate(bits, values)
            }
        }
    }

    fn evaluation(&self, bits: u32) -> Evaluation {
        let mut values = Vec::new();
        let outcome = self.evaluate(bits, &mut values);
        (values, outcome)
    }
}

/// A function that evaluates one decision in a loop, and the arguments of its calls.
struct Case {
    operands: usize,
    decision: Expression,
    /// The decision ends the loop when it is true.
    breaks: bool,
    calls: Vec<(u32, u32)>,
}

impl Case {
    fn random(rng: &mut Rng) -> Self {
        let operands = rng.usize(2..=5);
        let calls = (0..rng.usize(1..5)).map(|_| (rng.u32(..32), rng.u32(..5))).collect();
        Self { operands, decision: Expression::random(rng, 0..operands), breaks: rng.bool(), calls }
    }

    fn source(&self, number: usize, is_rust: bool) -> String {
        let (test, then) = (self.decision.source(), if self.breaks { "break;" } else { "work();" });
        let head = match is_rust {
            true => format!("fn f{number}(mut bits: u32, mut n: u32)"),
            false => format!("void f{number}(unsigned bits, unsigned n)"),
        };
        format!(
            "{head} {{\nwhile (n > 0) {{\nif ({test}) {{\n{then}\n}}\nn -= 1;\nbits += 7;\n}}\n}}\n"
        )
    }

    fn expected(&self) -> Vec<String> {
        let (mut seen, mut stays, mut loop_tests) =
            (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        for &(bits, n) in &self.calls {
            let mut runs = 0;
            loop {
                loop_tests.insert(runs < n);
                if runs == n {
                    break;
                }
                let evaluation = self.decision.evaluation(bits + 7 * runs);
                runs += 1;
                seen.insert(evaluation.clone());
                if evaluation.1 && self.breaks {
                    break;
                }
            }
            stays.insert(runs.min(3));
        }
        let matters = |&operand: &usize| {
            let mut pairs = seen.iter().flat_map(|one| seen.iter().map(move |other| (one, other)));
            pairs.any(|(one, other): (&Evaluation, &Evaluation)| {
                let differing =
                    one.0.iter().filter(|&&(it, value)| other.0.contains(&(it, !value)));
                one.1 != other.1 && differing.map(|it| it.0).eq([operand])
            })
        };
        let outcomes = BTreeSet::from_iter(seen.iter().map(|it| it.1)).len();
        let values = BTreeSet::from_iter(seen.iter().flat_map(|it| &it.0)).len();
        let ways = BTreeSet::from_iter((0..32).map(|bits| self.decision.evaluation(bits))).len();
        vec![
            format!("decisions {}/4", loop_tests.len() + outcomes),
            format!("conditions {}/{}", loop_tests.len() + values, 2 + 2 * self.operands),
            format!("mcdc {}/{}", (0..self.operands).filter(matters).count(), self.operands),
            format!("compound {}/{ways}", seen.len()),
            format!("loops {}/4", stays.len()),
        ]
    }
}

/// Each has what the cases call, and a `main` that repeats the calls if it is given an argument.
const C: &str = r#"#include <stdio.h>
int bit(unsigned bits, int n) { return bits >> n & 1; }
void work() {}
void calls();
int main(int count, char **words) {
    puts("ready"), fflush(stdout);
    do calls(); while (count > 1);
}
"#;
const RUST: &str = r#"fn bit(bits: u32, n: u32) -> bool { bits >> n & 1 == 1 }
fn work() {}
fn main() {
    println!("ready");
    let repeats = std::env::args().count() > 1;
    calls();
    while repeats { calls(); }
}
"#;

fn cases() -> Vec<Case> {
    let mut rng = Rng::with_seed(1);
    Vec::from_iter((0..FUNCTIONS).map(|_| Case::random(&mut rng)))
}

/// Its functions are `f0`, `f1` and so on.
pub fn program(sandbox: &Sandbox, compiler: &str) -> Program {
    let is_rust = compiler == "rustc";
    let (name, text, calls) =
        if is_rust { ("p.rs", RUST, "fn calls() {\n") } else { ("p.c", C, "void calls() {\n") };
    let (mut text, mut calls) = (String::from(text), String::from(calls));
    for (number, case) in cases().iter().enumerate() {
        text += &case.source(number, is_rust);
        calls.extend(case.calls.iter().map(|(bits, n)| format!("f{number}({bits}, {n});\n")));
    }
    std::fs::write(sandbox.path(name), text + &calls + "}\n").unwrap();
    unoptimised(sandbox.path(name), compiler)
}

#[test]
fn conditions_and_loops_agree_with_the_source() {
    let cases = cases();
    for compiler in ["gcc", "clang", "rustc"] {
        let sandbox = Sandbox::new();
        let report = run(&sandbox, &program(&sandbox, compiler), "conditions,loops");
        for (number, case) in cases.iter().enumerate() {
            let function = function(&report, &format!("f{number}"));
            let found = ["decisions", "conditions", "mcdc", "compound", "loops"]
                .map(|it| fraction(function, it));
            assert_eq!(found[..], case.expected(), "{compiler}: {}", case.source(number, false));
        }
    }
}
