//! Time summed by function, line, block, address, file or module.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::sites::Site;
use super::stacks::Outermost;
use super::{Profile, Spot};
use crate::arch::address::ElfAddress;
use crate::recording::{ModuleIndex, Weight};

/// Code that has no line, block or file is grouped with the rest of its function or module, so
/// the own shares of each grouping add up to 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Grouping {
    #[default]
    Function,
    Line,
    Block,
    File,
    Module,
    /// A caller's address is that of the last byte of its call.
    Address,
}

impl Grouping {
    pub(super) const COUNT: usize = Self::Address as usize + 1;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hotspot {
    pub spot: Spot,
    /// Time in the spot itself.
    pub own: Weight,
    /// Time in the spot and in all that it calls. Recursion counts once.
    pub total: Weight,
}

/// The functions next to a hotspot, each with the time that passes between the two, most first.
#[derive(Clone, Debug, Default)]
pub struct Neighbours {
    pub callers: Vec<(Spot, Weight)>,
    pub callees: Vec<(Spot, Weight)>,
}

#[derive(Debug)]
pub(super) struct Groups {
    hotspots: Vec<Hotspot>,
    /// For each site, the index of its hotspot.
    of_site: Vec<Option<u32>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Function(u32),
    Line(u32, u32),
    Code(ModuleIndex, ElfAddress),
    File(u32),
    Module(ModuleIndex),
}

impl Profile {
    /// Everything that is in a stack, by falling own time, then by falling total time.
    pub fn hotspots(&self, grouping: Grouping) -> &[Hotspot] {
        &self.groups(grouping).hotspots
    }

    /// The lines of one source file that are in stacks, by line number.
    pub fn line_heat(&self, file: &str) -> FxHashMap<u32, &Hotspot> {
        let lines = self.hotspots(Grouping::Line).iter().filter_map(|hotspot| {
            let (path, line) = hotspot.spot.source.as_ref()?;
            (**path == *file).then_some((*line, hotspot))
        });
        lines.collect()
    }

    /// The addresses of one module that are in stacks, in order.
    pub fn address_heat(&self, module: ModuleIndex) -> Vec<(ElfAddress, &Hotspot)> {
        let mut heat: Vec<_> = (self.hotspots(Grouping::Address).iter())
            .filter(|hotspot| hotspot.spot.module == Some(module))
            .filter_map(|hotspot| Some((hotspot.spot.address?, hotspot)))
            .collect();
        heat.sort_unstable_by_key(|&(address, _)| address);
        heat
    }

    /// Splits `hotspots(grouping)[index]` into its `parts`, such as a function into its lines.
    pub fn inside(&self, grouping: Grouping, index: usize, parts: Grouping) -> Vec<Hotspot> {
        let of_site = &self.groups(grouping).of_site;
        self.group(parts, |site| of_site[site] == Some(index as u32)).hotspots
    }

    /// The callers and callees of `hotspots(grouping)[index]`.
    pub fn neighbours(&self, grouping: Grouping, index: usize) -> Neighbours {
        let of_site = &self.groups(grouping).of_site;
        let chosen = |site: usize| of_site[site] == Some(index as u32);
        let chains = &self.sites.chains;
        let mut sides = [(); 2].map(|()| FxHashMap::<u32, Outermost>::default());
        for node in &self.nodes {
            let caller = node.caller.map(|caller| self.nodes[caller as usize].frame);
            let mut above = caller.map(|frame| chains.range(frame as usize).end - 1);
            for site in chains.range(node.frame as usize) {
                if let Some(above) = above.filter(|&above| chosen(above) != chosen(site)) {
                    let (side, other) = if chosen(site) { (0, above) } else { (1, site) };
                    sides[side].entry(chains.items()[other].function).or_default().add(node);
                }
                above = Some(site);
            }
        }
        let [callers, callees] = sides.map(|side| {
            let mut list: Vec<_> = (side.into_iter())
                .map(|(function, sum)| (self.functions()[function as usize].clone(), sum.total))
                .collect();
            list.sort_unstable_by(|a, b| (b.1.nanos, &a.0).cmp(&(a.1.nanos, &b.0)));
            list
        });
        Neighbours { callers, callees }
    }

    fn groups(&self, grouping: Grouping) -> &Groups {
        self.groups[grouping as usize].get_or_init(|| self.group(grouping, |_| true))
    }

    fn group(&self, grouping: Grouping, wanted: impl Fn(usize) -> bool) -> Groups {
        let chains = &self.sites.chains;
        let mut ids = FxHashMap::default();
        let mut spots = Vec::new();
        let mut of_site = vec![None; chains.items().len()];
        // A frame's innermost site comes first, and so names its block or address.
        let sites = (0..chains.iter().len()).flat_map(|frame| chains.range(frame).rev());
        for index in sites.filter(|&index| wanted(index)) {
            let site = &chains.items()[index];
            let key = key(grouping, site);
            of_site[index] = Some(*ids.entry(key).or_insert_with(|| {
                spots.push(self.spot(key, site));
                spots.len() as u32 - 1
            }));
        }

        let mut sums = vec![(Weight::default(), Outermost::default()); spots.len()];
        for node in &self.nodes {
            let groups = &of_site[chains.range(node.frame as usize)];
            groups.iter().flatten().for_each(|&group| sums[group as usize].1.add(node));
            if let Some(&Some(innermost)) = groups.last() {
                sums[innermost as usize].0 += node.own;
            }
        }

        let mut ranked: Vec<_> = (spots.into_iter().zip(sums).enumerate())
            .map(|(id, (spot, (own, sum)))| (id, Hotspot { spot, own, total: sum.total }))
            .collect();
        let heat = |hotspot: &Hotspot| Reverse((hotspot.own.nanos, hotspot.total.nanos));
        ranked.sort_unstable_by(|(_, a), (_, b)| (heat(a), &a.spot).cmp(&(heat(b), &b.spot)));
        let mut ranks = vec![0; ranked.len()];
        ranked.iter().enumerate().for_each(|(rank, (id, _))| ranks[*id] = rank as u32);
        of_site.iter_mut().flatten().for_each(|group| *group = ranks[*group as usize]);
        Groups { hotspots: ranked.into_iter().map(|(_, hotspot)| hotspot).collect(), of_site }
    }

    fn spot(&self, key: Key, site: &Site) -> Spot {
        let function = self.functions()[site.function as usize].clone();
        let file = |file: u32| self.sites.files[file as usize].clone();
        let source = site.source.map(|(path, line)| (file(path), line));
        match key {
            Key::Function(_) => function,
            Key::Line(..) => Spot { source, ..function },
            Key::Code(_, address) => Spot { source, address: Some(address), ..function },
            Key::File(path) => Spot { name: file(path), source: Some((file(path), 0)), ..function },
            Key::Module(module) => {
                Spot { name: self.sites.modules[module.index()].clone(), source: None, ..function }
            }
        }
    }
}

fn key(grouping: Grouping, site: &Site) -> Key {
    let module = site.code.map(|code| Key::Module(code.module));
    let key = match grouping {
        Grouping::Function => None,
        Grouping::Line => site.source.map(|(file, line)| Key::Line(file, line)),
        Grouping::Block => site.code.and_then(|code| Some(Key::Code(code.module, code.block?))),
        Grouping::Address => site.code.map(|code| Key::Code(code.module, code.address)),
        Grouping::File => site.source.map(|(file, _)| Key::File(file)).or(module),
        Grouping::Module => module,
    };
    key.unwrap_or(Key::Function(site.function))
}
