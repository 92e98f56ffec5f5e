//! Plans the copies of a module's traced functions. A copy notes in the process's own memory what a
//! trap would have shown, a thousand times faster. Makes no system call.

use serde::{Deserialize, Serialize};

use crate::arch::address::ElfAddress;
use crate::arch::{CopiedCode, Copyable, Forwarding, Moment, Notes, Switch, logger};
use crate::binary::Binary;
use crate::cfg::{Entrance, Function, Table};
use crate::coverage::criteria::Hit;
use crate::coverage::criteria::listing::{Choice, Listed, Mark};
use crate::recording::TrapFact;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Copies {
    pub code: CopiedCode,
    /// In order of address.
    pub functions: Vec<CopiedFunction>,
    /// What each flag proves once it is set.
    pub facts: Vec<TrapFact>,
    /// What each entry of the log means, by its event. The first is never logged.
    pub events: Vec<Option<Logged>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CopiedFunction {
    /// An index into `Tracing::functions`.
    pub function: usize,
    pub forwarding: Forwarding,
    /// They end its logging.
    pub switches: Vec<Switch>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Logged {
    /// An index into `Copies::functions`.
    pub copy: usize,
    pub hit: Hit,
    /// From the logged address to the base of the frame.
    pub to_base: i64,
}

impl Copies {
    /// Functions that cannot be copied are left to their traps. So are those with a `watched`
    /// address, or in which a child of `vfork` goes on, since a log tells no threads apart.
    pub fn plan(table: &Table, binary: &Binary, listed: &[Listed], watched: &[ElfAddress]) -> Self {
        let mut copies = Self { events: vec![None], ..Self::default() };
        let mut in_order = Vec::from_iter(listed.iter().enumerate());
        let function_of = |address| table.block_at(address).map(|block| table[block].function);
        let watched = Vec::from_iter(watched.iter().copied().map(function_of));
        in_order.retain(|(_, it)| !it.calls_vfork && !watched.contains(&function_of(it.entry)));
        in_order.sort_by_key(|(_, listed)| listed.entry);
        for (index, listed) in in_order {
            copies.add(table, binary, index, listed);
        }
        copies
    }

    /// The copied function that this address of the module lies in.
    pub fn function_at(&self, address: ElfAddress) -> Option<&CopiedFunction> {
        let after = self.functions.partition_point(|it| it.forwarding.start <= address);
        self.functions[..after].last().filter(|it| address < it.forwarding.end())
    }

    fn add(&mut self, table: &Table, binary: &Binary, index: usize, listed: &Listed) -> Option<()> {
        let function = &table[table[table.block_at(listed.entry)?].function];
        let blocks = Vec::from_iter(function.blocks().map(|id| table[id]));
        let size = (blocks.last()?.end() - listed.entry) as usize;
        // Until it is forwarded, the trap on its very first instruction keeps all threads out.
        let is_guarded = listed.marks.contains_key(&listed.entry);
        let has_room = self.events.len() + 2 * size < logger::MOST_EVENTS;
        if function.parts.len() > 1 || !is_guarded || !has_room {
            return None;
        }
        let starts = Vec::from_iter(blocks.iter().map(|block| block.start));
        let copyable =
            Copyable::check(listed.entry, binary.bytes_at(listed.entry).get(..size)?, &starts)?;
        let entered = blocks.iter().filter(|block| block.entrance != Entrance::None);
        let forwarding = Forwarding::plan(&copyable, &Vec::from_iter(entered.map(|it| it.start)));

        let mut notes = Notes::new();
        self.add_flags(table, function, &mut notes);
        self.add_events(listed, &mut notes);
        let switches = self.code.add(&copyable, &notes);
        self.functions.push(CopiedFunction { function: index, forwarding, switches });
        Some(())
    }

    /// Each block and each branch outcome gets one, in place of the traps for lines and branches.
    fn add_flags(&mut self, table: &Table, function: &Function, notes: &mut Notes) {
        for id in function.blocks() {
            let (block, from) = (table[id], table[id].last_instruction());
            let mut add = |moment, fact| {
                notes.entry((from, moment)).or_default().flag.get_or_insert_with(|| {
                    self.facts.push(fact);
                    self.facts.len() - 1
                });
            };
            add(Moment::Before, TrapFact::Trapped(from));
            let targets = table.edges(id).filter_map(|(_, next)| Some(table[next?].start));
            let targets = Vec::from_iter(targets.filter(|_| block.decides()));
            // The two outcomes of a jump to the next instruction cannot be told apart.
            if targets != [block.end(); 2] {
                for to in targets {
                    add(Moment::JumpedTo(to), TrapFact::Branched { from, to });
                }
            }
        }
    }

    fn add_events(&mut self, listed: &Listed, notes: &mut Notes) {
        let (copy, has_pointer) = (self.functions.len(), listed.frame.has_pointer());
        for (&address, mark) in &listed.marks {
            let mut add = |moment, hits: &[Option<Hit>], to_base, has_pointer| {
                let event = Some((self.events.len(), has_pointer));
                notes.entry((address, moment)).or_default().event = event;
                self.events
                    .extend(hits.iter().map(|it| it.map(|hit| Logged { copy, hit, to_base })));
            };
            match mark {
                &Mark::OutsideFrame { hit, pushed } => {
                    add(Moment::Before, &[Some(hit)], listed.frame.stack_to_base(pushed), false)
                }
                &Mark::InFrame(hit) => add(Moment::Before, &[Some(hit)], 0, has_pointer),
                Mark::Test(choices) => {
                    let hit = |choice| Mark::edge_of(choices, choice).map(Hit::Took);
                    let stored = [false, true].map(|value| hit(Choice::Stored(value)));
                    if stored != [None; 2] {
                        add(Moment::Stored, &stored, 0, has_pointer);
                    }
                    for &(choice, _) in choices {
                        if let Choice::JumpedTo(to) = choice {
                            add(Moment::JumpedTo(to), &[hit(choice)], 0, has_pointer);
                        }
                    }
                }
            }
        }
    }
}
