//! One file for each view. A view draws from the context, and acts on what it last drew.

mod chart;
mod coverage;
mod flame;
mod health;
mod hotspots;
mod overview;
mod source;
mod threads;
mod time;

use std::sync::Arc;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Span;
use sampcov::analysis::profile::{Grouping, Period, RunThread, Spot};
use sampcov::session::Focus;
use sampcov::source::Sources;
use sampcov::text::{file_name, keep_start, shorten, shorten_path};

pub use overview::watch_state;
use source::Target;

use super::derived::Jobs;
use super::keys::Action;
use super::lens::{Lens, Narrowing};
use super::picture::Picture;
use super::widgets::{Direction, Search, faint, panel};

/// Shown in place of what a job has not finished yet.
const WORKING: &str = "Working…";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tab {
    #[default]
    Overview,
    Hotspots,
    Coverage,
    Source,
    Flame,
    Threads,
    Health,
    Time,
}

impl Tab {
    pub const ALL: [Self; 8] = {
        use Tab::*;
        [Overview, Hotspots, Coverage, Source, Flame, Threads, Health, Time]
    };

    /// Whether its samples are those that the user has narrowed to.
    pub fn uses_lens(self) -> bool {
        matches!(self, Self::Overview | Self::Hotspots | Self::Source | Self::Flame)
    }
}

pub struct Context<'a> {
    pub picture: &'a Picture,
    /// `None` for a view that uses none, and until the first is ready.
    pub lens: Option<&'a Arc<Lens>>,
    pub narrowing: Narrowing,
    pub jobs: &'a Jobs,
    pub sources: &'a Sources,
    pub search: &'a Search,
}

pub trait View {
    fn draw(&mut self, context: &Context, area: Rect, buffer: &mut Buffer);

    fn act(&mut self, context: &Context, action: Action) -> Option<Effect>;

    /// Selects a match of the search. Returns whether there is one.
    fn find(&mut self, _context: &Context, _direction: Direction) -> bool {
        false
    }

    /// Takes a step back within the view. Returns whether there was one to take.
    fn back(&mut self) -> bool {
        false
    }
}

/// What a view asks of the dashboard.
pub enum Effect {
    Open(Target),
    Filter(Option<RunThread>),
    /// Narrows to a period, or else to all time, and selects a function of it.
    Period(Option<Period>, Option<Spot>),
    Probe(Focus),
    Watch(String),
    Say(&'static str),
}

#[derive(Default)]
pub struct Views {
    overview: overview::Overview,
    hotspots: hotspots::Hotspots,
    coverage: coverage::Coverage,
    source: source::Source,
    flame: flame::Flame,
    threads: threads::Threads,
    health: health::Health,
    time: time::Time,
}

impl Views {
    pub fn get(&mut self, tab: Tab) -> &mut dyn View {
        match tab {
            Tab::Overview => &mut self.overview,
            Tab::Hotspots => &mut self.hotspots,
            Tab::Coverage => &mut self.coverage,
            Tab::Source => &mut self.source,
            Tab::Flame => &mut self.flame,
            Tab::Threads => &mut self.threads,
            Tab::Health => &mut self.health,
            Tab::Time => &mut self.time,
        }
    }

    pub fn open(&mut self, target: Target) {
        self.source.open(target);
    }

    /// Turns Hotspots and Source to a function, or else to the hottest one.
    pub fn select(&mut self, function: Option<Spot>) {
        self.hotspots.select(function.clone());
        let code = function.filter(|spot| spot.module.is_some());
        self.open(code.map_or(Target::Hottest, |spot| Target::Inside(Grouping::Function, spot)));
    }
}

/// The file's name and the line, or else the module's name.
fn whereabouts(picture: &Picture, spot: &Spot, width: usize) -> Span<'static> {
    faint(match &spot.source {
        Some((file, line @ 1..)) => shorten_path(&format!("{}:{line}", file_name(file)), width),
        _ => keep_start(picture.module_name(spot.module), width),
    })
}

/// A panel about a spot, with all that is known of where it is. Returns the area below the title.
fn spot_panel(picture: &Picture, spot: &Spot, area: Rect, buffer: &mut Buffer) -> Rect {
    let width = usize::from(area.width);
    let title = fit_name(&spot.name, width - 4);
    let module = picture.module_name(spot.module);
    let place = match &spot.source {
        Some((file, line @ 1..)) => format!("{file}:{line} in {module}"),
        _ => module.to_owned(),
    };
    let room = width.saturating_sub(title.chars().count() + 8);
    let place = shorten_path(&place, if room >= place.len().min(30) { room } else { 0 });
    panel(buffer, area, &title, faint(place).into())
}

/// Shortens the name of a function, or an absolute path.
fn fit_name(name: &str, width: usize) -> String {
    if name.starts_with('/') { shorten_path(name, width) } else { shorten(name, width) }
}

/// Watches a spot's line or, unless `by_line`, the function that it names.
fn watch(spot: &Spot, by_line: bool) -> Effect {
    match &spot.source {
        Some((file, line @ 1..)) if by_line => Effect::Watch(format!("{file}:{line}")),
        _ if by_line || spot.module.is_none() => {
            Effect::Say("Only a function or a source line can be watched.")
        }
        _ => Effect::Watch(spot.name.to_string()),
    }
}

/// Puts all probes on the function that holds the spot's address or, without one, on its file.
fn probe(picture: &Picture, spot: &Spot) -> Effect {
    let focus = || {
        let module = picture.coverage.module(spot.module?)?;
        if let Some(block) = spot.address.and_then(|address| module.table.block_at(address)) {
            return Some(Focus::Function(module.index, module.table[block].function));
        }
        let file = picture.coverage.file(&spot.source.as_ref()?.0)?;
        let &(_, id) = file.modules.iter().find(|(index, _)| *index == module.index)?;
        Some(Focus::File(module.index, id))
    };
    focus().map_or(Effect::Say("Probes can go only to a file or function in scope."), Effect::Probe)
}

/// The option after this one, or the first after the last.
fn next<T: Copy + PartialEq>(options: &[(T, &str)], current: T) -> T {
    let at = options.iter().position(|&(option, _)| option == current);
    options[at.map_or(0, |at| at + 1) % options.len()].0
}
