//! Coverage as a tree of modules, directories, files and functions.

use std::cmp::Reverse;
use std::hash::BuildHasher;
use std::ops::Add;
use std::sync::Arc;

use rustc_hash::FxBuildHasher;
use sampcov::analysis::Coverage;
use sampcov::analysis::coverage::FileCoverage;
use sampcov::recording::{Counts, ModuleIndex, Recording, Totals};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Order {
    #[default]
    MostUnseen,
    LeastCovered,
    Name,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Module,
    Directory,
    /// Holds the functions that are in no file.
    Unplaced,
    /// An index into `Coverage::files`.
    File(usize),
    /// An index into `Coverage::functions`.
    Function(usize),
}

pub struct Node {
    pub kind: Kind,
    pub module: ModuleIndex,
    /// The same in every tree.
    pub id: u64,
    /// Empty for a function, whose name is in its table.
    label: String,
    pub totals: Totals,
    pub depth: usize,
    pub parent: Option<usize>,
    /// The index just past its last descendant.
    pub end: usize,
}

/// Each node is followed by its descendants.
pub struct Tree {
    pub coverage: Arc<Coverage>,
    pub nodes: Vec<Node>,
}

struct Branch(Node, Vec<Branch>);

impl Tree {
    pub fn new(recording: &Recording, coverage: Arc<Coverage>, order: Order) -> Self {
        let modules = coverage.modules.iter().map(|module| {
            let index = module.index;
            let files = coverage.files.iter().enumerate();
            let files: Vec<_> = files
                .filter(|(_, file)| file.modules.iter().any(|&(its, _)| its == index))
                .collect();
            let mut children = entries(&coverage, index, &files, 0);
            let unplaced = (coverage.functions.iter().enumerate())
                .filter(|(_, function)| function.module == index && function.place.is_none());
            let unplaced: Vec<_> = unplaced.map(|(at, _)| function(&coverage, at)).collect();
            if children.is_empty() || unplaced.is_empty() {
                children.extend(unplaced);
            } else {
                let totals =
                    unplaced.iter().map(|it| it.0.totals).fold(Totals::default(), Add::add);
                children
                    .push(Branch(node(Kind::Unplaced, index, "[no source]", 0, totals), unplaced));
            }
            Branch(node(Kind::Module, index, recording[index].name(), 0, module.totals), children)
        });
        let modules = modules.collect();
        Self::of(coverage, modules, order)
    }

    /// A tree that is just a list of the functions never seen.
    pub fn never_seen(coverage: Arc<Coverage>, order: Order) -> Self {
        let unseen =
            coverage.functions.iter().enumerate().filter(|(_, it)| !it.status.is_covered());
        let functions = unseen.map(|(at, _)| function(&coverage, at)).collect();
        Self::of(coverage, functions, order)
    }

    pub fn name<'a>(&'a self, node: &'a Node) -> &'a str {
        match node.kind {
            Kind::Function(at) => self.coverage.functions[at].name.as_str(),
            _ => &node.label,
        }
    }

    fn of(coverage: Arc<Coverage>, roots: Vec<Branch>, order: Order) -> Self {
        let mut tree = Self { coverage, nodes: Vec::new() };
        tree.add(roots, None, order);
        tree
    }

    fn add(&mut self, mut branches: Vec<Branch>, parent: Option<usize>, order: Order) {
        let by_lines = self.coverage.by_lines;
        let measure = |totals| measure(totals, by_lines);
        let unseen = |counts: Counts| Reverse(counts.total - counts.covered());
        let share =
            |counts: Counts| (u64::from(counts.covered()) << 32) / u64::from(counts.total.max(1));
        match order {
            Order::MostUnseen => branches.sort_by_cached_key(|it| unseen(measure(it.0.totals))),
            Order::LeastCovered => branches.sort_by_cached_key(|Branch(node, _)| {
                (share(measure(node.totals)), unseen(measure(node.totals)))
            }),
            Order::Name => branches.sort_by(|a, b| self.name(&a.0).cmp(self.name(&b.0))),
        }
        for Branch(node, children) in branches {
            let (index, depth) =
                (self.nodes.len(), parent.map_or(0, |at| self.nodes[at].depth + 1));
            self.nodes.push(Node { parent, depth, ..node });
            self.add(children, Some(index), order);
            self.nodes[index].end = self.nodes.len();
        }
    }
}

/// Lines or, for code that has none, blocks.
pub fn measure(totals: Totals, by_lines: bool) -> Counts {
    if by_lines && totals.lines.total > 0 { totals.lines } else { totals.blocks }
}

/// The entries of the directory that is the first `start` bytes of each of these sorted paths.
/// A directory that holds only a directory is joined with it.
fn entries(
    coverage: &Coverage,
    module: ModuleIndex,
    files: &[(usize, &FileCoverage)],
    start: usize,
) -> Vec<Branch> {
    let directory = |&(_, file): &(usize, &FileCoverage)| {
        file.path[start..].find('/').map(|slash| file.path[start..=start + slash].to_owned())
    };
    let groups =
        files.chunk_by(|a, b| directory(a).is_some_and(|its| b.1.path[start..].starts_with(&its)));
    let entry = |group: &[(usize, &FileCoverage)]| {
        let ((at, first), (_, last)) = (group[0], group[group.len() - 1]);
        if directory(&group[0]).is_none() {
            let functions = first.functions.iter().map(|&at| {
                // A file that several modules share is listed under each, with all its functions.
                let Branch(node, _) = function(coverage, at);
                Branch(Node { id: FxBuildHasher.hash_one((module, node.id)), ..node }, Vec::new())
            });
            let file = node(Kind::File(at), module, &first.path, start, first.totals);
            return Branch(file, functions.collect());
        }
        let shared = first.path.bytes().zip(last.path.bytes()).take_while(|(a, b)| a == b);
        let end = shared.enumerate().filter(|(_, (byte, _))| *byte == b'/').last();
        let end = end.map_or(start, |(slash, _)| slash + 1);
        let totals = group.iter().map(|(_, file)| file.totals).fold(Totals::default(), Add::add);
        let directory = node(Kind::Directory, module, &first.path[..end], start, totals);
        Branch(directory, entries(coverage, module, group, end))
    };
    groups.map(entry).collect()
}

fn function(coverage: &Coverage, at: usize) -> Branch {
    let function = &coverage.functions[at];
    let id = FxBuildHasher.hash_one((function.module, function.entry, function.name.as_str()));
    let node = node(Kind::Function(at), function.module, "", 0, function.totals);
    Branch(Node { id, ..node }, Vec::new())
}

/// Its label is the path from `start` on.
fn node(kind: Kind, module: ModuleIndex, path: &str, start: usize, totals: Totals) -> Node {
    let (id, label) =
        (FxBuildHasher.hash_one((module, path, kind == Kind::Module)), path[start..].to_owned());
    Node { kind, module, id, label, totals, depth: 0, parent: None, end: 0 }
}
