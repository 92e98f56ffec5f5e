//! Counts each function of the source once, over all its copies in all modules.

use rustc_hash::FxHashMap;

use super::FunctionCoverage;
use super::owners::Owner;
use super::tally::{Judge, Tallies, Tally, Verdict};
use crate::cfg::{BlockId, FunctionId, Line};
use crate::recording::ModuleIndex;
use crate::text::names::common_name;

#[derive(Default)]
pub struct Functions<'a> {
    list: Vec<Function<'a>>,
    by_identity: FxHashMap<Identity<'a>, usize>,
    /// Indexes into `list` for the module that is being added.
    in_module: FxHashMap<Owner, usize>,
}

/// The path and line of a declaration, and a label. Without a declaration: a path, 0 and a name.
type Identity<'a> = (&'a str, u32, &'a str);

struct Function<'a> {
    /// The first block of a copy, and whether that copy is compiled.
    entry: (ModuleIndex, BlockId, bool),
    /// The name of each compiled copy.
    compiled_names: Vec<&'a str>,
    inlined_name: Option<&'a str>,
    /// Where it is listed: the first of these that it has.
    compiled_start: Option<(&'a str, u32)>,
    declared: Option<(&'a str, u32)>,
    first_line: Option<(&'a str, u32)>,
    in_module: Evidence,
    overall: Evidence,
    tallies: Tallies,
    unestimated: bool,
}

#[derive(Clone, Copy, Default)]
struct Evidence {
    /// The best of its blocks.
    verdict: Verdict,
    /// It is in scope itself, and not merely in a block that is.
    counts: bool,
}

/// A function that counts, once all modules are in.
pub struct Counted<'a> {
    /// Its `place` is left to whoever numbers the files.
    pub coverage: FunctionCoverage,
    pub place: Option<(&'a str, u32)>,
    pub verdict: Verdict,
}

impl<'a> Functions<'a> {
    /// Adds the module's functions and blocks. Its lines and branches follow, and then `end_module`.
    pub fn add_blocks(&mut self, judge: Judge<'a, '_>) {
        let table = judge.table;
        for id in judge.functions() {
            self.add_compiled(judge, id);
            for block in judge.blocks(id) {
                let verdict = judge.any_of([block]);
                for owner in Owner::all_in(table, block) {
                    let index = self.index(judge, owner, block);
                    self.list[index].tallies.blocks += verdict;
                    self.list[index].in_module.verdict.keep_best(verdict);
                }
            }
        }
        // A function ran if any of its code did, in scope or not.
        let outside = |block: &&BlockId| !judge.selection.blocks[block.index()];
        for &block in judge.proof.covered().iter().filter(outside) {
            for owner in Owner::all_in(table, block) {
                let may_count = owner.declared(table).is_some_and(|line| judge.has_file(line));
                if may_count || self.in_module.contains_key(&owner) {
                    let index = self.index(judge, owner, block);
                    self.list[index].in_module.verdict.keep_best(judge.any_of([block]));
                }
            }
        }
    }

    fn add_compiled(&mut self, judge: Judge<'a, '_>, id: FunctionId) {
        let table = judge.table;
        let (owner, compiled) = (Owner::of_compiled(table, id), &table[id]);
        let index = self.index(judge, owner, compiled.entry());
        let function = &mut self.list[index];
        function.compiled_names.push(&compiled.name);
        if let (.., false) = function.entry {
            function.entry = (judge.module, compiled.entry(), true);
        }
        let declared = owner.declared(table);
        function.in_module.counts |= declared.is_none_or(|line| judge.has_file(line));
        let is_own = |start: &Line| declared.is_none_or(|it| it.file == start.file && it <= *start);
        let start = judge.start(id).filter(is_own).map(|line| judge.place(line));
        function.compiled_start = function.compiled_start.into_iter().chain(start).min();
    }

    /// The number of a function that has code in the block.
    pub fn index(&mut self, judge: Judge<'a, '_>, owner: Owner, block: BlockId) -> usize {
        if let Some(&index) = self.in_module.get(&owner) {
            return index;
        }
        let table = judge.table;
        let (identity, inlined_name) = match owner {
            Owner::Declared(id) => {
                let function = &table.origins.functions[id.index()];
                let (path, line) = judge.place(function.declared);
                (Some((path, line, function.label.as_str())), function.name.as_deref())
            }
            Owner::Undeclared(id) => (identity_by_name(judge, id), None),
        };
        let next = self.list.len();
        let index = identity.map_or(next, |it| *self.by_identity.entry(it).or_insert(next));
        if index == next {
            let declared = owner.declared(table).filter(|&line| judge.has_file(line));
            self.list.push(Function {
                entry: (judge.module, block, false),
                compiled_names: Vec::new(),
                inlined_name: None,
                compiled_start: None,
                declared: declared.map(|line| judge.place(line)),
                first_line: None,
                in_module: Evidence::default(),
                overall: Evidence::default(),
                tallies: Tallies::default(),
                unestimated: false,
            });
        }
        let function = &mut self.list[index];
        let label = identity.map(|(.., label)| label);
        function.inlined_name = inlined_name.or(function.inlined_name).or(label);
        self.in_module.insert(owner, index);
        index
    }

    /// A function counts if a line of its own does.
    pub fn note_line(&mut self, index: usize, place: (&'a str, u32)) {
        let function = &mut self.list[index];
        function.in_module.counts = true;
        function.first_line.get_or_insert(place);
    }

    pub fn tallies(&mut self, index: usize) -> &mut Tallies {
        &mut self.list[index].tallies
    }

    /// Returns the tally of the module's functions, and the number of each.
    pub fn end_module(&mut self, is_estimated: bool) -> (Tally, FxHashMap<Owner, usize>) {
        let mut indexes = Vec::from_iter(self.in_module.values().copied());
        indexes.sort_unstable();
        indexes.dedup();
        let mut tally = Tally::default();
        for index in indexes {
            let function = &mut self.list[index];
            let Evidence { verdict, counts } = std::mem::take(&mut function.in_module);
            function.overall.verdict.keep_best(verdict);
            function.overall.counts |= counts;
            function.unestimated |= !is_estimated;
            if counts {
                tally += verdict;
            }
        }
        (tally, std::mem::take(&mut self.in_module))
    }

    /// By number; `None` for a function that does not count.
    pub fn finish(self) -> impl Iterator<Item = Option<Counted<'a>>> {
        self.list.into_iter().map(|function| function.overall.counts.then(|| function.counted()))
    }
}

impl<'a> Function<'a> {
    fn counted(mut self) -> Counted<'a> {
        let verdict = self.overall.verdict;
        self.tallies.functions += verdict;
        let name = match &self.compiled_names[..] {
            [] => self.inlined_name.unwrap_or_default().into(),
            names => common_name(names),
        };
        let coverage = FunctionCoverage {
            name,
            module: self.entry.0,
            entry: self.entry.1,
            status: verdict.status,
            place: None,
            complexity: None,
            units: Vec::new(),
            truth_tables: Vec::new(),
            totals: self.tallies.totals(!self.unestimated),
        };
        Counted {
            coverage,
            place: self.compiled_start.or(self.declared).or(self.first_line),
            verdict,
        }
    }
}

/// Without a declaration, functions of one file and name are one, except Rust's unnamed closures.
fn identity_by_name<'a>(judge: Judge<'a, '_>, id: FunctionId) -> Option<Identity<'a>> {
    let function = &judge.table[id];
    let (path, _) = judge.place(judge.table[function.line?]);
    (!function.name.ends_with("{{closure}}")).then_some((path, 0, &function.name))
}
