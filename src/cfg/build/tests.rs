//! Graphs of small pieces of assembly, in which every block is known by its label.

use std::fs;
use std::process::Command;
use std::sync::Arc;

use object::{Object, ObjectSymbol};

use crate::arch::address::ElfAddress;
use crate::binary::{Binary, DebugInfo, DebugSearch};
use crate::cfg::{BlockId, Entrance, Exit, Table};

/// `function NAME` and `end NAME` enclose a function that has a size.
const MACROS: &str = r"
    .macro function name; .type \name, @function; \name:; .endm
    .macro end name; .size \name, . - \name; .endm
    .section .note.GNU-stack; .text
";

struct Graph {
    table: Table,
    labels: Vec<(String, ElfAddress)>,
}

impl Graph {
    fn of(assembly: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        fs::write(directory.path().join("code.s"), format!("{MACROS}{assembly}\n")).unwrap();
        let mut gcc = Command::new("gcc");
        gcc.current_dir(&directory).args(["-shared", "-nostdlib", "code.s", "-o", "code.so"]);
        assert!(gcc.status().unwrap().success());
        let binary = Arc::new(Binary::at(&directory.path().join("code.so")).unwrap());
        let file = binary.elf();
        let labels = file.symbols().map(|it| (it.name().unwrap().into(), ElfAddress(it.address())));
        let labels = labels.collect();
        let debug = DebugInfo::find(binary.clone(), None, &DebugSearch::default());
        Self { table: crate::cfg::build(&debug), labels }
    }

    #[track_caller]
    fn block(&self, label: &str) -> BlockId {
        let &(_, address) = self.labels.iter().find(|(name, _)| name == label).unwrap();
        let block = self.table.block_at(address).unwrap();
        assert_eq!(self.table[block].start, address, "no block starts at {label}");
        block
    }

    #[track_caller]
    fn assert_successors(&self, label: &str, expected: &[&str]) {
        let expected: Vec<_> = expected.iter().map(|label| Some(self.block(label))).collect();
        assert_eq!(self.table.successors.get(self.block(label).index()), expected, "of {label}");
    }

    fn is_unsure(&self, label: &str) -> bool {
        self.table[self.table[self.block(label)].function].unsure
    }

    fn dominator(&self, label: &str) -> Option<BlockId> {
        self.table.facts(self.block(label)).dominator
    }
}

#[test]
fn both_arms_of_a_branch_lie_between_the_test_and_the_join() {
    let graph = Graph::of(
        "function choose; test %edi, %edi; je other
         one: inc %eax; jmp join
         other: dec %eax
         join: ret; end choose",
    );
    graph.assert_successors("choose", &["one", "other"]);
    graph.assert_successors("one", &["join"]);
    let [choose, join] = ["choose", "join"].map(|label| Some(graph.block(label)));
    assert_eq!([graph.dominator("one"), graph.dominator("join")], [choose, choose]);
    let facts = |label| graph.table.facts(graph.block(label));
    assert_eq!(facts("choose").sequel, join);
    assert!(facts("other").way_in.is_some() && facts("join").way_in.is_none());
    let flow = graph.table.flow(graph.table[graph.block("choose")].function);
    assert_eq!((flow.before_return, flow.only_exit), (join, join));
}

#[test]
fn what_follows_a_loop_or_a_call_need_not_run() {
    let graph = Graph::of(
        "function work; xor %eax, %eax
         again: dec %edi; jne again
         calls: call *%rsi
         done: ret; end work",
    );
    let facts = |label| graph.table.facts(graph.block(label));
    assert_eq!(facts("work").sequel, Some(graph.block("again")));
    assert_eq!([facts("again").sequel, facts("calls").sequel], [None, None]);
    assert_eq!(facts("calls").post_dominator, Some(graph.block("done")));
    // The back edge cannot be the first way into the loop.
    let entry_edge = graph.table.edges(graph.block("work")).next().map(|(edge, _)| edge);
    assert_eq!(facts("again").way_in, entry_edge);
}

#[test]
fn a_call_leads_on_only_if_its_callee_can_return() {
    let graph = Graph::of(
        "function caller; call returns
         second: call dies
         third: call abort@PLT
         fourth: ret; end caller
         function returns; ret; end returns
         function dies; push %rax; call exit@PLT; end dies",
    );
    graph.assert_successors("caller", &["second"]);
    assert_eq!(graph.table[graph.block("caller")].exit, Exit::Call(Some(graph.block("returns"))));
    for label in ["second", "third", "dies"] {
        graph.assert_successors(label, &[]);
    }
}

#[test]
fn assembly_without_sizes_runs_on_into_a_label_after_a_call() {
    let graph = Graph::of(
        "function caller; call checksum
         after: ret; end caller
         checksum: push %rbx; call prepare
         again: dec %eax; jnz again; pop %rbx; ret
         prepare: mov $100, %eax; ret",
    );
    graph.assert_successors("checksum", &["again"]);
    graph.assert_successors("caller", &["after"]);
}

#[test]
fn a_jump_table_gives_an_edge_for_each_case() {
    let graph = Graph::of(
        "function pick; lea cases(%rip), %rdx; movslq (%rdx,%rdi,4), %rax; add %rdx, %rax; jmp *%rax
         zero: mov $1, %eax
         one: inc %eax; ret
         two: ret; end pick
         .section .rodata; .balign 4; cases: .long zero - cases, one - cases, two - cases",
    );
    assert!(!graph.is_unsure("pick"));
    assert_eq!(graph.table[graph.block("pick")].exit, Exit::Switch);
    graph.assert_successors("pick", &["zero", "one", "two"]);
    assert_eq!(graph.dominator("one"), Some(graph.block("pick")));
}

#[test]
fn a_jump_from_another_function_is_an_entrance_and_one_from_a_cold_part_an_edge() {
    let graph = Graph::of(
        "function host; test %edi, %edi; je host.cold
         warm: inc %eax
         back: inc %eax
         shared: ret; end host
         function guest; jmp shared; end guest
         function host.cold; jmp back; end host.cold",
    );
    assert_eq!(graph.table[graph.block("shared")].entrance, Entrance::Side);
    assert_eq!(graph.dominator("shared"), None);
    assert_eq!(graph.table[graph.block("back")].entrance, Entrance::None);
    assert_eq!(graph.dominator("back"), Some(graph.block("host")));
}

#[test]
fn only_the_function_with_an_unexplained_jump_is_unsure() {
    let graph = Graph::of(
        "function computes; add %rdi, %rax; jmp *%rax
         inc %eax; ret; end computes
         function disguised; jmp __x86_indirect_thunk_rax
         inc %eax; ret; end disguised
         function __x86_indirect_thunk_rax; push %rax; ret; end __x86_indirect_thunk_rax
         function plain; ret; end plain",
    );
    let unsure = ["computes", "disguised", "plain"].map(|label| graph.is_unsure(label));
    assert_eq!(unsure, [true, true, false]);
}
