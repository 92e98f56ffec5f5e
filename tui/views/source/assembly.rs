//! A function's instructions, cut into blocks, with the heat and the evidence of each.

use std::ops::Range;
use std::sync::Arc;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use sampcov::arch::address::ElfAddress;
use sampcov::binary::Binary;
use sampcov::cfg::{BlockId, Exit};
use sampcov::coverage::inference::Status;
use sampcov::recording::{Fact, ModuleIndex};
use sampcov::text::{clean, file_name, shorten};

use super::code::{self, Code, Row};
use super::text::Heat;
use crate::tui::derived::Derived;
use crate::tui::keys::Motion;
use crate::tui::picture::Picture;
use crate::tui::theme;
use crate::tui::views::{Context, WORKING};
use crate::tui::widgets::Column::{Name, Number};
use crate::tui::widgets::figures::heat;
use crate::tui::widgets::{Cursor, Direction, Grid, faint, panel, remark};

#[derive(Default)]
pub struct Assembly {
    binary: Derived<ModuleIndex, Result<Binary, code::Error>>,
    code: Derived<(ModuleIndex, ElfAddress), Option<Code>>,
    /// An address in the function that is shown.
    anchor: Option<(ModuleIndex, ElfAddress)>,
    /// In order of address.
    heat: Derived<ModuleIndex, Vec<(ElfAddress, Heat)>>,
    /// An address in the selected row, and whether that row is a heading.
    cursor: Cursor<(ElfAddress, bool)>,
    hottest_rank: usize,
}

impl Assembly {
    pub fn show(&mut self, module: ModuleIndex, address: ElfAddress) {
        let shown = self.anchor.is_some_and(|(shown, _)| shown == module);
        if !shown || self.code().and_then(|code| code.row_at(address)).is_none() {
            self.anchor = Some((module, address));
        }
        self.cursor.seek((address, false));
    }

    pub fn selected(&self) -> Option<&Row> {
        self.code()?.rows.get(self.cursor.index())
    }

    pub fn go(&mut self, motion: Motion) {
        let code = self.code.last().and_then(|code| code.as_ref().as_ref());
        self.cursor.go(motion, |row| code?.rows.get(row).map(identity));
    }

    /// Selects the nearest row that is `wanted`, and returns whether there is one.
    pub fn find(&mut self, direction: Direction, wanted: impl Fn(&Row) -> bool) -> bool {
        let rows = self.code().map_or(&[][..], |code| &code.rows);
        let found = direction
            .rows(self.cursor.index(), rows.len())
            .map(|row| &rows[row])
            .find(|row| wanted(row));
        found.map(identity).map(|row| self.cursor.seek(row)).is_some()
    }

    /// Selects the hottest instruction or, if that is selected, the next hottest.
    pub fn go_to_hottest(&mut self) -> Option<()> {
        let instructions = self.code()?.rows.iter().filter(|row| row.text.is_some());
        let mut hot: Vec<_> =
            instructions.map(|row| (self.heat_of(&row.range), identity(row))).collect();
        hot.retain(|(heat, _)| heat.total > 0.0);
        hot.sort_by(|(a, _), (b, _)| b.own.total_cmp(&a.own).then(b.total.total_cmp(&a.total)));
        let ranked: Vec<_> = hot.into_iter().map(|(_, row)| row).collect();
        let row = super::next_hottest(&ranked, identity(self.selected()?), &mut self.hottest_rank)?;
        self.cursor.seek(row);
        Some(())
    }

    /// The blocks in `marked` are those of the selected source line.
    pub fn draw(
        &mut self,
        context: &Context,
        marked: &[BlockId],
        focused: bool,
        area: Rect,
        buffer: &mut Buffer,
    ) {
        let ready = self.load(context);
        let name = self.code().map_or("", |code| &code.name);
        let title = shorten(name, usize::from(area.width).saturating_sub(18));
        let area = panel(buffer, area, "Assembly", faint(title).into());
        let code = match ready {
            Ok(code) => code,
            Err(why) => return remark(buffer, area, &why),
        };
        let (Some(Code { rows, .. }), Some((module, _))) = (&*code, self.anchor) else { return };
        let digits =
            rows.last().map_or(0, |row| format!("{:x}", row.range.end.0).len() as u16).max(4);
        let columns = [Number("self", 5), Number("total", 5), Number("addr", digits), Name("")];
        let grid = Grid::new(buffer, area, columns);
        let mut cursor = std::mem::take(&mut self.cursor);
        cursor.follow(rows.len(), |(address, heading), row| {
            rows[row].range.contains(address) && rows[row].text.is_none() == *heading
        });
        grid.draw(buffer, (&mut cursor, focused), rows.len(), |row| {
            let Row { range, block, text, callee } = &rows[row];
            let shares = self.heat_of(range);
            let Some(text) = text else {
                let heading = block.and_then(|block| heading(context, module, block, shares));
                return [
                    Line::default(),
                    Line::default(),
                    Line::default(),
                    heading.unwrap_or_default(),
                ];
            };
            let unseen = block.is_some_and(|block| {
                status(context.picture, module, block).is_some_and(|it| !it.is_covered())
            });
            let style = if unseen { theme::FAINT } else { theme::PLAIN };
            let mut spans = vec!["  ".into(), context.search.mark(text, clean(text).into(), style)];
            spans.extend(
                block
                    .and_then(|block| ending(context.picture, module, block, range.end))
                    .into_iter()
                    .flatten(),
            );
            let named =
                |name: &String| Span::styled(format!("  {}", shorten(name, 40)), theme::ACCENT);
            spans.extend(callee.as_ref().map(named));
            let of_line = block.is_some_and(|block| marked.contains(&block));
            [
                heat(shares.own),
                heat(if shares.total > shares.own { shares.total } else { 0.0 }),
                Line::styled(
                    format!("{:x}", range.start.0),
                    if of_line { theme::TITLE } else { theme::FAINT },
                ),
                spans.into(),
            ]
        });
        self.cursor = cursor;
    }

    fn load(&mut self, context: &Context) -> Result<Arc<Option<Code>>, String> {
        let (module, address) = self.anchor.ok_or("Select a line that has code.")?;
        let (jobs, recording) = (context.jobs, context.picture.recording.clone());
        if let Some(lens) = context.lens.cloned() {
            self.heat.get(jobs, module, lens.version, move || {
                let share = |weight| lens.profile.share(weight);
                let sampled = lens.profile.address_heat(module).into_iter();
                sampled
                    .map(|(at, it)| (at, Heat { own: share(it.own), total: share(it.total) }))
                    .collect()
            });
        }
        let (live, opened) = (context.picture.sampling().is_some(), recording.clone());
        let binary = self.binary.get(jobs, module, 0, move || code::open(&opened, module, live));
        let binary = binary.ok_or(WORKING)?;
        binary.as_ref().as_ref().map_err(ToString::to_string)?;
        let version = recording[module].table.is_some().into();
        let read =
            move || Some(Code::new(binary.as_ref().as_ref().ok()?, &recording[module], address));
        Ok(self.code.get(jobs, (module, address), version, read).ok_or(WORKING)?)
    }

    fn code(&self) -> Option<&Code> {
        self.code.last()?.as_ref().as_ref()
    }

    fn heat_of(&self, range: &Range<ElfAddress>) -> Heat {
        let all = self.heat.last().map_or(&[][..], |heat| heat);
        let from = &all[all.partition_point(|&(address, _)| address < range.start)..];
        let within = from.iter().take_while(|(address, _)| range.contains(address));
        within.fold(Heat::default(), |sum, (_, heat)| Heat {
            own: sum.own + heat.own,
            total: sum.total + heat.total,
        })
    }
}

fn identity(row: &Row) -> (ElfAddress, bool) {
    (row.range.start, row.text.is_none())
}

pub fn status(picture: &Picture, module: ModuleIndex, block: BlockId) -> Option<Status> {
    Some(picture.coverage.module(module)?.proof.block(block))
}

/// The evidence for a block, and its line.
fn heading(
    context: &Context,
    index: ModuleIndex,
    id: BlockId,
    heat: Heat,
) -> Option<Line<'static>> {
    let module = &context.picture.recording[index];
    let table = module.table.as_ref()?;
    let status = status(context.picture, index, id);
    let evidence = match status {
        None => "block",
        Some(Status::NotRun) => "not run",
        Some(Status::NotSeen) => "not seen",
        Some(Status::Inferred) => "inferred",
        Some(Status::Observed) if heat.own > 0.0 => "observed: sampled",
        Some(_) if module.facts.contains(&Fact::Called { return_address: table[id].end() }) => {
            "observed: on a stack"
        }
        Some(_) if context.lens.is_some_and(|lens| lens.narrowed) => "observed",
        Some(_) => "observed: probed",
    };
    let glyph = status.map_or(faint("·"), theme::status);
    let line = table[id].line.map(|line| table[line]);
    let place =
        line.map(|line| format!("  {}:{}", clean(file_name(&table[line.file])), line.number));
    let evidence = Span::styled(format!(" {evidence}"), glyph.style);
    Some(vec![glyph, evidence, faint(place.unwrap_or_default())].into())
}

/// For the instruction that ends a block: its outcomes.
fn ending(
    picture: &Picture,
    module: ModuleIndex,
    block: BlockId,
    end: ElfAddress,
) -> Option<Vec<Span<'static>>> {
    let table =
        picture.recording[module].table.as_ref().filter(|table| table[block].end() == end)?;
    let outcomes = || {
        let proof = &picture.coverage.module(module)?.proof;
        Some(table.edges(block).map(|(edge, _)| proof.edge(edge)).collect::<Vec<_>>())
    };
    Some(match (table[block].exit, outcomes().as_deref()) {
        (Exit::Branch(_), Some(&[falls, jumps])) => {
            vec![
                "  ".into(),
                theme::status(falls),
                faint(" falls "),
                theme::status(jumps),
                faint(" jumps"),
            ]
        }
        (Exit::Switch, Some(cases)) => {
            let seen = cases.iter().filter(|case| case.is_covered()).count();
            vec![faint(format!("  {seen} of {} cases seen", cases.len()))]
        }
        _ => return None,
    })
}
