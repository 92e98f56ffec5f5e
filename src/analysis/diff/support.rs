//! Whether a recording would have seen a piece of code, had it run there as it did in the other.
//!
//! Sampling misses rare code, so "covered here and not there" is often no change. Only code with
//! enough samples shows one: probes and inference say that code ran, but not how much.

use rustc_hash::FxHashMap;

use super::FALSE_ALARM;
use crate::analysis::Analysis;
use crate::analysis::profile::Grouping;
use crate::cfg::BlockId;
use crate::recording::ModuleIndex;

/// The samples in or under each block, line and function of one recording.
pub struct Support<'a> {
    blocks: FxHashMap<(ModuleIndex, BlockId), u64>,
    lines: FxHashMap<(&'a str, u32), u64>,
    /// By index into `Coverage::functions`.
    functions: Vec<u64>,
    /// With fewer samples than this, the other recording may have missed the code by chance.
    enough: f64,
}

impl<'a> Support<'a> {
    pub fn new(own: &'a Analysis, other: &Analysis) -> Self {
        let Analysis { coverage, profile, .. } = own;
        let mut blocks = FxHashMap::default();
        let mut lines = FxHashMap::<_, u64>::default();
        // A stack can pass through several blocks of a function, but it ends in only one.
        let mut functions = vec![(0u64, 0u64); coverage.functions.len()];
        for hotspot in profile.hotspots(Grouping::Block) {
            let module = hotspot.spot.module.and_then(|index| coverage.module(index));
            let Some((module, address)) = module.zip(hotspot.spot.address) else { continue };
            let Some(block) = module.table.block_at(address) else { continue };
            let samples = hotspot.total.samples;
            blocks.insert((module.index, block), samples);
            for &line in module.table.statements.get(block.index()) {
                let line = module.table[line];
                let most = lines.entry((&*module.table[line.file], line.number)).or_default();
                *most = samples.max(*most);
            }
            for function in module.functions_at(block) {
                let (ending, most) = &mut functions[function];
                (*ending, *most) = (ending.saturating_add(hotspot.own.samples), samples.max(*most));
            }
        }
        let functions = functions.into_iter().map(|(ending, most)| ending.max(most)).collect();

        // If both behave alike, each sample of a block is this recording's with the chance `share`.
        // Each sampled block, on either side, is one more chance of a false alarm.
        let [here, there] = [own, other].map(|it| it.profile.total().samples as f64);
        let share = here / (here + there);
        let chances = 2.0 * blocks.len().max(1) as f64;
        let enough =
            if there > 0.0 { (FALSE_ALARM / chances).ln() / share.ln() } else { f64::INFINITY };
        Self { blocks, lines, functions, enough: enough.max(1.0) }
    }

    pub fn block(&self, module: ModuleIndex, block: BlockId) -> bool {
        self.is_enough(self.blocks.get(&(module, block)))
    }

    pub fn line(&self, path: &str, line: u32) -> bool {
        self.is_enough(self.lines.get(&(path, line)))
    }

    pub fn function(&self, index: usize) -> bool {
        self.is_enough(self.functions.get(index))
    }

    fn is_enough(&self, samples: Option<&u64>) -> bool {
        samples.is_some_and(|&samples| samples as f64 >= self.enough)
    }
}
