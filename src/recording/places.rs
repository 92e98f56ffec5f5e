//! Source locations of sampled addresses, kept so that a recording opens without its binaries.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::IndexSet;
use crate::arch::address::ElfAddress;
use crate::binary::Location;

#[derive(Clone, Debug, Default)]
pub struct Places {
    texts: IndexSet<Arc<str>>,
    chains: FxHashMap<ElfAddress, Box<[Location<u32>]>>,
}

impl Places {
    /// The reverse of `texts` and `chains`.
    pub(super) fn from_lists(
        texts: Vec<Arc<str>>,
        chains: impl Iterator<Item = (ElfAddress, Box<[Location<u32>]>)>,
    ) -> Self {
        Self { texts: texts.into_iter().collect(), chains: chains.collect() }
    }

    pub(super) fn texts(&self) -> impl Iterator<Item = &Arc<str>> {
        self.texts.iter()
    }

    /// Their names and paths are positions in `texts`.
    pub(super) fn chains(&self) -> impl Iterator<Item = (ElfAddress, &[Location<u32>])> {
        self.chains.iter().map(|(&address, chain)| (address, &chain[..]))
    }

    /// Sets an address's inline chain, innermost function first.
    pub fn insert<Text: AsRef<str>>(&mut self, address: ElfAddress, chain: &[Location<Text>]) {
        let mut intern = |text: &Text| {
            let known = self.texts.get_index_of(text.as_ref());
            known.unwrap_or_else(|| self.texts.insert_full(text.as_ref().into()).0) as u32
        };
        let chain = chain.iter().map(|location| location.map(&mut intern)).collect();
        self.chains.insert(address, chain);
    }

    /// The inline chain, innermost function first. It is empty if the address has no name (yet).
    pub fn get(&self, address: ElfAddress) -> impl DoubleEndedIterator<Item = Location<&Arc<str>>> {
        let chain = self.chains.get(&address).map_or(&[][..], |chain| chain);
        chain.iter().map(|location| location.map(|&text| &self.texts[text as usize]))
    }

    /// Takes in another's chains. Of two for one address, one with a source line wins.
    pub(super) fn absorb(&mut self, other: &Self) {
        for address in other.addresses() {
            let rank = |places| Self::get(places, address).map(|at| (at.source.is_some(), at));
            if rank(other).gt(rank(self)) {
                self.copy(other, address);
            }
        }
    }

    /// The same places, numbered in a way that depends on nothing but themselves.
    pub(super) fn in_order(&self) -> Self {
        let mut addresses: Vec<_> = self.addresses().collect();
        addresses.sort_unstable();
        self.only(addresses.into_iter())
    }

    /// The places of these addresses alone.
    pub(super) fn only(&self, addresses: impl Iterator<Item = ElfAddress>) -> Self {
        let mut places = Self::default();
        let named = addresses.filter(|address| self.chains.contains_key(address));
        named.for_each(|address| places.copy(self, address));
        places
    }

    pub(super) fn retain(&mut self, is_wanted: impl Fn(ElfAddress) -> bool) {
        self.chains.retain(|&address, _| is_wanted(address));
    }

    fn copy(&mut self, from: &Self, address: ElfAddress) {
        self.insert(address, &Vec::from_iter(from.get(address)));
    }

    /// Whether every chain's texts exist, which only a damaged file can break.
    pub(super) fn is_whole(&self) -> bool {
        let mut whole = true;
        for location in self.chains.values().flatten() {
            location.map(|&text| whole &= (text as usize) < self.texts.len());
        }
        whole
    }

    pub fn addresses(&self) -> impl Iterator<Item = ElfAddress> {
        self.chains.keys().copied()
    }
}
