//! A source file with heat and coverage at each line, and its assembly or criteria beside it.

mod assembly;
mod code;
mod criteria;
mod page;
mod panes;
mod target;
mod text;

use std::sync::Arc;

use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::Line;
use sampcov::analysis::profile::Spot;
use sampcov::coverage::inference::Status;
use sampcov::recording::ModuleIndex;

use super::{Context, Effect, View, WORKING, probe, watch};
use crate::tui::derived::Derived;
use crate::tui::keys::Action;
use crate::tui::picture::Picture;
use crate::tui::theme;
use crate::tui::widgets::{Cursor, Direction, lines, panel, remark};
use assembly::Assembly;
use criteria::Criteria;
use page::Page;
use panes::Pane;
pub use target::Target;
use text::{Marks, Text};

const SIDEWAYS_STEP: usize = 8;

#[derive(Default)]
pub struct Source {
    target: Target,
    /// The lines from which the user has followed calls.
    callers: Vec<Spot>,
    found: Derived<Target, Option<Spot>>,
    /// Where the target turned out to be.
    place: Option<(ModuleIndex, Spot)>,
    text: Derived<(ModuleIndex, Arc<str>), Text>,
    marks: Derived<(ModuleIndex, Arc<str>), Marks>,
    cursor: Cursor<u32>,
    /// The line that the two panes last agreed on.
    shared_line: Option<u32>,
    skip: usize,
    hottest_rank: usize,
    assembly: Assembly,
    /// The user's choice. Without one, the assembly is shown if there is nothing else to read.
    wants_assembly: Option<bool>,
    criteria: Criteria,
    /// The pane that was last drawn with the source, and whether it takes the keys.
    second: Option<Pane>,
    on_second: bool,
}

impl View for Source {
    fn draw(&mut self, context: &Context, area: Rect, buffer: &mut Buffer) {
        let (module, spot) = match self.locate(context) {
            Ok(place) => place,
            Err(why) => {
                let area = panel(buffer, area, "Source", Line::default());
                return remark(buffer, area, why);
            }
        };
        let Some((path, _)) = spot.source else {
            let [top, rest] = Layout::vertical([Length(1), Fill(1)]).areas(area);
            let name = sampcov::text::clean(context.picture.module_name(Some(module)));
            let text =
                format!("! No source lines are known for this code of {name}; see 7 Health.");
            lines(buffer, top, [Line::styled(text, theme::WARNING)]);
            (self.second, self.on_second) = (Some(Pane::Assembly), true);
            return self.assembly.draw(context, &[], true, rest, buffer);
        };
        self.load(context, module, &path);
        match self.page(context.picture) {
            Some(page) => self.draw_page(context, &page, area, buffer),
            None => {
                let area = panel(buffer, area, "Source", Line::default());
                remark(buffer, area, WORKING);
            }
        }
    }

    fn act(&mut self, context: &Context, action: Action) -> Option<Effect> {
        let page = self.page(context.picture);
        let line =
            page.as_ref().and_then(|page| page.marks.numbers.get(self.cursor.index()).copied());
        match action {
            Action::Assembly => {
                self.wants_assembly = Some(self.second != Some(Pane::Assembly));
                self.on_second = false;
            }
            Action::Criteria if !page.as_ref().is_some_and(Page::has_criteria) => {
                return Some(Effect::Say(
                    "No criteria were measured here; record with --criteria.",
                ));
            }
            Action::Criteria => {
                self.criteria.cycle(self.second == Some(Pane::Criteria));
                (self.wants_assembly, self.on_second) = (Some(false), false);
            }
            Action::Left | Action::Right if self.second.is_some() => {
                self.on_second = action == Action::Right
            }
            Action::Left => self.skip = self.skip.saturating_sub(SIDEWAYS_STEP),
            Action::Right => self.skip += SIDEWAYS_STEP,
            Action::Move(motion) if self.on_assembly() => self.assembly.go(motion),
            Action::Move(motion) if self.on_second => self.criteria.go(motion),
            Action::Move(motion) => {
                self.cursor.go(motion, |row| page?.marks.numbers.get(row).copied())
            }
            Action::Hottest => {
                let moved = match self.on_assembly() {
                    true => self.assembly.go_to_hottest(),
                    false => next_hottest(&page?.marks.hottest, line?, &mut self.hottest_rank)
                        .map(|line| self.cursor.seek(line)),
                };
                return moved.is_none().then_some(Effect::Say("No sample fell in this code."));
            }
            Action::Unseen(forward) => {
                let found = self.find_unseen(context.picture, Direction::new(forward));
                return (!found).then_some(Effect::Say("Nothing here is counted and not seen."));
            }
            Action::Enter | Action::Watch | Action::Probe => {
                return self.act_on_line(context.picture, action, page.zip(line));
            }
            _ => {}
        }
        None
    }

    fn find(&mut self, &Context { picture, search, .. }: &Context, direction: Direction) -> bool {
        if self.on_assembly() {
            return self
                .assembly
                .find(direction, |row| row.text.as_ref().is_some_and(|text| search.matches(text)));
        }
        self.find_line(picture, direction, |page, row| {
            search.matches(page.source(page.marks.numbers[row]))
        })
    }

    fn back(&mut self) -> bool {
        self.callers.pop().map(|caller| self.aim(Target::Exactly(caller))).is_some()
    }
}

impl Source {
    pub fn open(&mut self, target: Target) {
        self.callers.clear();
        self.aim(target);
    }

    fn on_assembly(&self) -> bool {
        self.on_second && self.second == Some(Pane::Assembly)
    }

    fn aim(&mut self, target: Target) {
        (self.target, self.place, self.skip, self.on_second) = (target, None, 0, false);
        self.found = Derived::default();
    }

    fn act_on_line(
        &mut self,
        picture: &Picture,
        action: Action,
        line: Option<(Page, u32)>,
    ) -> Option<Effect> {
        let (_, mut spot) = self.place.clone()?;
        let heat = line.as_ref().and_then(|(page, line)| page.marks.heat.get(line).copied());
        if let Some((page, line)) = line {
            (spot.source, spot.address) = (Some((page.path.clone(), line)), page.address(line));
        }
        Some(match action {
            Action::Enter if heat.is_some_and(|heat| heat.total > heat.own) => {
                self.callers.push(spot.clone());
                self.aim(Target::Callee(spot));
                return None;
            }
            Action::Enter => Effect::Say("No sample fell in a call from this line."),
            Action::Probe => probe(picture, &spot),
            _ if spot.address.is_none() => Effect::Say("This line has no code to watch."),
            _ => watch(&spot, spot.source.is_some()),
        })
    }

    /// Finds the target, once. Lines that are read later still turn an address into a source.
    fn locate(&mut self, context: &Context) -> Result<(ModuleIndex, Spot), &'static str> {
        let picture = context.picture;
        if self.place.is_none() {
            let (lens, target, shown) =
                (context.lens.cloned().ok_or(WORKING)?, self.target.clone(), picture.clone());
            let why = lens.why_empty(picture);
            let found = self.found.get(context.jobs, target.clone(), lens.version, move || {
                target.resolve(&shown, &lens)
            });
            let spot = Option::clone(&*found.ok_or(WORKING)?).ok_or(why)?;
            let module = spot
                .module
                .ok_or("This time was spent outside any module, so it has no source.")?;
            self.go_to(module, spot);
        }
        let (module, spot) = self.place.clone().ok_or(WORKING)?;
        let known = spot
            .address
            .and_then(|address| picture.recording[module].places.get(address).next()?.source);
        if let (None, Some((file, line))) = (&spot.source, known) {
            self.on_second = false;
            self.go_to(module, Spot { source: Some((file.clone(), line)), ..spot });
        }
        self.place.clone().ok_or(WORKING)
    }

    fn go_to(&mut self, module: ModuleIndex, spot: Spot) {
        let line = spot.source.as_ref().map(|&(_, line)| line);
        (self.cursor, self.hottest_rank) = (Cursor::default(), 0);
        line.into_iter().for_each(|line| self.cursor.seek(line));
        spot.address.into_iter().for_each(|address| self.assembly.show(module, address));
        self.shared_line = spot.address.and(line);
        self.place = Some((module, spot));
    }

    fn load(&mut self, context: &Context, module: ModuleIndex, path: &Arc<str>) -> Option<()> {
        let (recording, sources) = (context.picture.recording.clone(), context.sources.clone());
        let has_table = recording[module].table.is_some().into();
        let (read, from) = (path.clone(), recording.clone());
        let work = move || Text::new(&sources, &read, &from[module]);
        let text = self.text.get(context.jobs, (module, path.clone()), has_table, work)?;
        let (lens, path) = (context.lens?.clone(), path.clone());
        let version = lens.version * 2 + u64::from(text.blocks.is_empty());
        let subject = (module, path.clone());
        self.marks
            .get(context.jobs, subject, version, move || {
                Marks::new(&recording, &lens, &text, &path, module)
            })
            .map(drop)
    }

    fn page<'a>(&self, picture: &'a Picture) -> Option<Page<'a>> {
        let (module, spot) = self.place.as_ref()?;
        let (text, marks) = (self.text.last()?.clone(), self.marks.last()?.clone());
        Some(Page { picture, path: spot.source.as_ref()?.0.clone(), module: *module, text, marks })
    }

    /// Goes to the start of a stretch of code that is not seen.
    fn find_unseen(&mut self, picture: &Picture, direction: Direction) -> bool {
        let is_unseen = |status: Option<Status>| status.is_some_and(|it| !it.is_covered());
        if let Some((module, _)) = self.place.as_ref().filter(|_| self.on_assembly()) {
            let unseen = |block| is_unseen(assembly::status(picture, *module, block));
            return self
                .assembly
                .find(direction, |row| row.text.is_none() && row.block.is_some_and(unseen));
        }
        self.find_line(picture, direction, |page, row| {
            let (above, here) = page.marks.numbers.split_at(row);
            is_unseen(page.status(here[0]))
                && !is_unseen(above.iter().rev().find_map(|&line| page.status(line)))
        })
    }

    fn find_line(
        &mut self,
        picture: &Picture,
        direction: Direction,
        wanted: impl Fn(&Page, usize) -> bool,
    ) -> bool {
        let Some(page) = self.page(picture) else { return false };
        let found = direction
            .rows(self.cursor.index(), page.marks.numbers.len())
            .find(|&row| wanted(&page, row));
        found.map(|row| self.cursor.seek(page.marks.numbers[row])).is_some()
    }
}

/// The first of `ranked` or, if `current` is the one at `rank` still, the one after it.
fn next_hottest<T: Copy + PartialEq>(ranked: &[T], current: T, rank: &mut usize) -> Option<T> {
    *rank = if ranked.get(*rank) == Some(&current) { (*rank + 1) % ranked.len() } else { 0 };
    ranked.get(*rank).copied()
}
