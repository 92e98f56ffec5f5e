//! The first screen: how much has run, where the time goes, what is new, and the watches.

use std::sync::Arc;

use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::{Line, Span};
use sampcov::analysis::profile::{Grouping, Spot};
use sampcov::cfg::LineId;
use sampcov::recording::{Counts, Criterion, Discovery, Run, Watch};
use sampcov::text::figures::grouped;
use sampcov::text::{file_name, keep_start, shorten, shorten_path};

use super::{Context, Effect, Target, View, WORKING, chart, watch, whereabouts};
use crate::tui::keys::Action;
use crate::tui::lens::has_become;
use crate::tui::picture::Picture;
use crate::tui::theme;
use crate::tui::widgets::Column::{Name, Number, Text};
use crate::tui::widgets::figures::{self, clock, fraction, heat, heat_bar};
use crate::tui::widgets::{Cursor, Grid, faint, lines, panel, remark};

/// The most watches that are listed; the latest are.
const WATCHES: usize = 4;
/// The units of `--criteria` are too many for a gauge each, and get this many columns instead.
const GAUGES: [Criterion; 4] =
    [Criterion::Lines, Criterion::Blocks, Criterion::Branches, Criterion::Functions];
const CRITERION_WIDTH: usize = 20;

#[derive(Default)]
pub struct Overview {
    hot: Cursor<Spot>,
    new: Cursor<Spot>,
    on_new: bool,
}

impl View for Overview {
    fn draw(
        &mut self,
        context @ &Context { picture, .. }: &Context,
        area: Rect,
        buffer: &mut Buffer,
    ) {
        let watches = picture.run().map_or(0, |run| run.watches.len().min(WATCHES)) as u16;
        let gap = u16::from(area.height > 24);
        let gauges = GAUGES.len() + 1 + below_gauges(picture, area.width).len();
        let rows = [Length(gauges as u16), Fill(1), Length(watches + watches.min(1))];
        let [gauges, middle, bottom] = Layout::vertical(rows).spacing(gap).areas(area);
        let [left, right] = Layout::horizontal([Fill(6), Fill(5)]).spacing(1).areas(middle);
        let [over_time, new] = Layout::vertical([Fill(6), Fill(5)]).spacing(gap).areas(right);
        draw_gauges(picture, gauges, buffer);
        self.draw_hot(context, left, buffer);
        chart::draw(picture, over_time, buffer);
        self.draw_new(picture, new, buffer);
        if let Some(run) = picture.run().filter(|_| watches > 0) {
            draw_watches(picture, run, bottom, buffer);
        }
    }

    fn act(&mut self, &Context { picture, lens, .. }: &Context, action: Action) -> Option<Effect> {
        let on_new = self.on_new;
        let cursor = if on_new { &mut self.new } else { &mut self.hot };
        let spot_at = |row: usize| match on_new {
            true => discoveries(picture).nth(row).map(|(_, spot)| spot),
            false => Some(lens?.profile.hotspots(Grouping::Function).get(row)?.spot.clone()),
        };
        match action {
            Action::Move(motion) => cursor.go(motion, spot_at),
            Action::Left | Action::Right => self.on_new = action == Action::Right,
            Action::Enter if on_new => {
                return Some(Effect::Open(Target::Exactly(spot_at(cursor.index())?)));
            }
            Action::Enter => {
                let function = spot_at(cursor.index())?;
                return Some(Effect::Open(Target::Inside(Grouping::Function, function)));
            }
            Action::Watch => return Some(watch(&spot_at(cursor.index())?, false)),
            _ => {}
        }
        None
    }
}

impl Overview {
    fn draw_hot(
        &mut self,
        &Context { picture, lens, .. }: &Context,
        area: Rect,
        buffer: &mut Buffer,
    ) {
        let area = panel(buffer, area, "Hot functions", Line::default());
        let Some(lens) = lens else { return remark(buffer, area, WORKING) };
        let hotspots = lens.profile.hotspots(Grouping::Function);
        let hot = &hotspots[..hotspots.partition_point(|hotspot| hotspot.own.nanos > 0)];
        if hot.is_empty() {
            return remark(buffer, area, lens.why_empty(picture));
        }
        let place = if area.width >= 60 { area.width / 4 } else { 0 };
        let columns =
            [Number("self", 5), Text("", area.width / 6), Name("function"), Text("", place)];
        let grid = Grid::new(buffer, area, columns);
        let [_, bar, name, place] = grid.widths();
        self.hot.follow(hot.len(), |spot, row| has_become(spot, &hot[row].spot));
        grid.draw(buffer, (&mut self.hot, !self.on_new), hot.len(), |row| {
            let (spot, share) = (&hot[row].spot, lens.profile.share(hot[row].own));
            let place = whereabouts(picture, spot, place).into();
            [
                heat(share),
                heat_bar(share, lens.profile.share(hot[0].own), bar),
                shorten(&spot.name, name).into(),
                place,
            ]
        });
    }

    fn draw_new(&mut self, picture: &Picture, area: Rect, buffer: &mut Buffer) {
        let area = panel(buffer, area, "New code", faint("first seen at").into());
        let found: Vec<_> = discoveries(picture).collect();
        if found.is_empty() {
            let is_exact = sampcov::analysis::findings::is_exact(&picture.recording);
            return remark(
                buffer,
                area,
                if is_exact { "What traps find is not listed." } else { "None yet." },
            );
        }
        let place = if area.width >= 48 { area.width / 3 } else { 0 };
        let grid = Grid::new(buffer, area, [Name(""), Text("", place), Number("", 7)]);
        let [name, place, _] = grid.widths();
        self.new.follow(found.len(), |spot, row| spot.name == found[row].1.name);
        grid.draw(buffer, (&mut self.new, self.on_new), found.len(), |row| {
            let (Discovery { elapsed, .. }, spot) = &found[row];
            let place = whereabouts(picture, spot, place).into();
            [shorten(&spot.name, name).into(), place, faint(clock(*elapsed)).into()]
        });
    }
}

/// Newest first.
fn discoveries(picture: &Picture) -> impl Iterator<Item = (Discovery, Spot)> {
    let found = picture.run().into_iter().flat_map(|run| run.discoveries.iter().rev());
    found.filter_map(|&discovery| {
        let table = picture.recording[discovery.module].table.as_ref()?;
        let block = table.blocks.get(discovery.block.index())?;
        let in_scope = |&line: &LineId| picture.coverage.file(&table[table[line].file]).is_some();
        let line = block.line.filter(in_scope).or(table[block.function].line).map(|id| table[id]);
        let spot = Spot {
            name: table[block.function].name.as_str().into(),
            module: Some(discovery.module),
            source: line.map(|line| (Arc::from(table[line.file].as_str()), line.number)),
            address: Some(block.start),
        };
        Some((discovery, spot))
    })
}

fn draw_gauges(picture: &Picture, area: Rect, buffer: &mut Buffer) {
    let area =
        panel(buffer, area, "Code seen to run", figures::coverage_legend(picture.coverage.totals));
    let totals = picture.coverage.totals;
    if totals.blocks.total == 0 {
        return remark(buffer, area, picture.why_no_coverage());
    }
    let gauges = GAUGES.map(|criterion| (criterion, totals[criterion]));
    let counted = |all: Counts| format!("{} / {}", grouped(all.covered()), grouped(all.total));
    let counted = Vec::from_iter(gauges.iter().map(|&(_, counts)| counted(counts)));
    let estimates = Vec::from_iter(gauges.iter().map(|&(_, counts)| estimate(counts)));
    let widest = |texts: &[String]| texts.iter().map(|text| text.chars().count() as u16).max();
    let [counts, estimate] = [&counted, &estimates].map(|texts| widest(texts).unwrap_or(0) + 1);
    let columns = [Text("", 9), Name(""), Number("", 5), Number("", counts), Text("", estimate)];
    let [rows, below] = Layout::vertical([Length(gauges.len() as u16), Fill(1)]).areas(area);
    let grid = Grid::new(buffer, rows, columns);
    grid.draw(buffer, (&mut Cursor::<()>::default(), false), gauges.len(), |row| {
        let (criterion, counts) = gauges[row];
        let bar = match counts.total {
            0 if criterion == Criterion::Lines => faint("no debug info").into(),
            _ => figures::coverage_bar(counts, grid.widths()[1]),
        };
        [
            criterion.title().into(),
            bar,
            Line::styled(fraction(counts.covered(), counts.total), theme::STRONG),
            faint(counted[row].as_str()).into(),
            Line::styled(format!(" {}", estimates[row]), theme::ESTIMATED),
        ]
    });
    lines(buffer, below, below_gauges(picture, area.width));
}

/// The share of each criterion that was asked for, and then what the figures mean.
fn below_gauges(picture: &Picture, width: u16) -> Vec<Line<'static>> {
    let asked = picture.coverage.totals.iter().filter(|(it, _)| !GAUGES.contains(it));
    let shares = Vec::from_iter(asked.map(|(criterion, counts)| {
        let share = format!("{:>5} ", fraction(counts.covered(), counts.total));
        let name = format!("{:<1$}", criterion.name(), CRITERION_WIDTH - share.len());
        [Span::styled(share, theme::STRONG), name.into()]
    }));
    let shares = shares.chunks(usize::from(width) / CRITERION_WIDTH).map(|row| row.concat().into());
    let mut sentences = picture.coverage.outlook.sentences();
    sentences.extend(picture.coverage.not_run_meaning(&picture.recording));
    shares.chain(sentences.into_iter().map(|it| faint(it).into())).collect()
}

fn estimate(counts: Counts) -> String {
    if counts.not_run > 0 {
        return format!("{} not run", grouped(counts.not_run));
    }
    counts.estimate.filter(|_| counts.total > 0).map_or(String::new(), |estimate| {
        let [value, low, high] =
            [estimate.value, estimate.low, estimate.high].map(|n| fraction(n, counts.total));
        let interval = format!(" ({}–{high})", low.trim_end_matches('%'));
        format!("est. {value}{}", if low == high { "" } else { &interval })
    })
}

fn draw_watches(picture: &Picture, run: &Run, area: Rect, buffer: &mut Buffer) {
    let hit = run.watches.iter().filter(|watch| watch.hit.is_some()).count();
    let area =
        panel(buffer, area, "Watches", faint(format!("{hit} of {} hit", run.watches.len())).into());
    let grid = Grid::new(buffer, area, [Text("", area.width / 4), Name("")]);
    let [place, state] = grid.widths();
    let shown = &run.watches[run.watches.len().saturating_sub(WATCHES)..];
    grid.draw(buffer, (&mut Cursor::<()>::default(), false), shown.len(), |row| {
        let Span { content, style } = watch_state(picture, &shown[row]);
        let place = shorten_path(file_name(&shown[row].place), place);
        [place.into(), Line::styled(keep_start(&content, state), style)]
    });
}

pub fn watch_state(picture: &Picture, watch: &Watch) -> Span<'static> {
    if let Some((hit, run)) = watch.hit.zip(picture.run()) {
        let thread = run.threads.get(hit.thread.0 as usize).map_or("", |thread| &thread.name);
        let text = format!("● ran at {} on thread {thread}", clock(hit.elapsed));
        return Span::styled(text, theme::OBSERVED);
    }
    match (&watch.problem, watch.watched.iter().map(|&(_, time)| time).max()) {
        (Some(problem), _) => Span::styled(format!("! {problem}"), theme::WARNING),
        (None, None) => faint("○ being set up"),
        (None, Some(longest)) => {
            let threads = sampcov::text::figures::counted(watch.watched.len() as u64, "thread");
            Span::raw(format!("○ not seen in {} without a gap, on {threads}", clock(longest)))
        }
    }
}
