//! CPU use over time, in all and by function. Choosing a stretch narrows other views.

mod bars;
mod stretch;

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use indexmap::IndexSet;
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::{Line, Span};
use rustc_hash::FxHashMap;
use sampcov::analysis::Profile;
use sampcov::analysis::profile::{Activity, Period, Spot};
use sampcov::text::figures::seconds;
use sampcov::text::shorten;

use super::{Context, Effect, View, WORKING};
use crate::tui::derived::Derived;
use crate::tui::keys::Action;
use crate::tui::lens::{Lens, Narrowing, has_become};
use crate::tui::picture::Picture;
use crate::tui::theme;
use crate::tui::widgets::Column::{Name, Number, Text};
use crate::tui::widgets::figures::heat;
use crate::tui::widgets::{Cursor, Grid, faint, lines, panel, remark};
use bars::Bars;
use stretch::Scale;

/// How many of the selected stretch's hottest functions are sure to be listed.
const HOTTEST_LISTED: usize = 8;

#[derive(Default)]
pub struct Time {
    timeline: Derived<Narrowing, Result<Timeline, &'static str>>,
    scale: Scale,
    /// The user's stretch, and the start of the run that it is of.
    stretch: Option<(Period, Option<SystemTime>)>,
    /// The functions that were last drawn.
    listed: Vec<Spot>,
    cursor: Cursor<Spot>,
    /// Until the user picks a function, the one that leads the stretch is selected.
    has_picked: bool,
}

struct Timeline {
    profile: Arc<Profile>,
    activity: Activity,
    /// Each function's nanoseconds in all bins.
    totals: FxHashMap<u32, u64>,
    /// The most nanoseconds that one function has in one bin.
    peak: u64,
}

impl Timeline {
    fn new(picture: &Picture, narrowing: Narrowing) -> Result<Self, &'static str> {
        let lens = Lens::new(picture, narrowing);
        if lens.profile.total().nanos == 0 {
            return Err(lens.why_empty(picture));
        }
        let activity = Activity::new(&picture.recording, &lens.profile, Activity::MOST_BINS).ok_or(
            "This recording does not say when its samples were taken, as an older sampcov wrote \
             all or part of it. Record again to get a timeline.",
        )?;
        let totals = activity.hottest(0..activity.bins.len()).into_iter().collect();
        let times = activity.bins.iter().flat_map(|bin| bin.functions.values());
        let peak = *times.max().ok_or("The samples are all of waiting, so no CPU use was seen.")?;
        Ok(Self { profile: lens.profile, activity, totals, peak })
    }

    fn function(&self, function: u32) -> &Spot {
        &self.profile.functions()[function as usize]
    }

    fn cpu(&self, bins: Range<usize>) -> u64 {
        self.activity.bins[bins].iter().map(|bin| bin.cpu).sum()
    }

    fn verdict(&self, width: u16) -> Line<'static> {
        let Some(spike) = &self.activity.spike else { return faint("No spike stands out.").into() };
        let period = self.activity.period_of(spike.bins.clone());
        let lead = format!("▲ The largest spike is from {period}, led by ");
        let room = usize::from(width).saturating_sub(lead.chars().count() + 2);
        let name = shorten(&self.function(spike.function).name, room);
        vec![lead.into(), Span::styled(name, theme::WARNING)].into()
    }
}

impl View for Time {
    fn draw(&mut self, context: &Context, area: Rect, buffer: &mut Buffer) {
        let (picture, mut all_time) = (context.picture.clone(), context.narrowing);
        all_time.set_period(None);
        // The timeline grows without new samples too.
        let version = picture.vitals.duration.as_nanos() as u64 + picture.profile_version;
        let work = move || Timeline::new(&picture, all_time);
        let found = self.timeline.get(context.jobs, all_time, version, work);
        let timeline = match found.as_deref().unwrap_or(&Err(WORKING)) {
            Ok(timeline) => timeline,
            Err(why) => {
                let area = panel(buffer, area, "CPU use", Line::default());
                return remark(buffer, area, why);
            }
        };
        let activity = &timeline.activity;
        // The names are on the left, and all bars share the columns beside them.
        let width = area.width - area.width * 2 / 5;
        self.scale = Scale { bins: activity.bins.len(), columns: width.into() };
        let bars = Bars { activity, scale: self.scale, selected: self.selected(context, activity) };

        let rows = [Length((area.height * 2 / 5).min(14)), Length(1), Fill(1)];
        let [chart, verdict, list] = Layout::vertical(rows).areas(area);
        let note = format!("100% is one core; slices of {}", seconds(activity.step));
        let chart = panel(buffer, chart, "CPU use", faint(note).into());
        bars.draw_total(Rect { x: chart.right() - width - 1, width, ..chart }, buffer);
        lines(buffer, verdict, [timeline.verdict(verdict.width)]);
        self.draw_functions(timeline, &bars, list, buffer);
    }

    fn act(&mut self, context: &Context, action: Action) -> Option<Effect> {
        let timeline = self.timeline.last()?.clone();
        let activity = &timeline.as_ref().as_ref().ok()?.activity;
        let bins = self.selected(context, activity);
        let bins = match action {
            Action::Left | Action::Right => self.scale.moved(bins, action == Action::Right),
            Action::Lengthen(longer) => self.scale.resized(bins, longer),
            Action::Hottest => match &activity.spike {
                Some(spike) => spike.bins.clone(),
                None => return Some(Effect::Say("No spike stands out.")),
            },
            Action::Move(motion) => {
                self.cursor.go(motion, |row| self.listed.get(row).cloned());
                self.has_picked = true;
                return None;
            }
            Action::Enter => {
                let period = (bins.len() < activity.bins.len()).then(|| activity.period_of(bins));
                return Some(Effect::Period(period, self.listed.get(self.cursor.index()).cloned()));
            }
            _ => return None,
        };
        self.stretch = Some((activity.period_of(bins), context.picture.started()));
        self.has_picked = false;
        None
    }
}

impl Time {
    /// The user's stretch, or else the one that other views show, the spike, or all time.
    fn selected(&self, context: &Context, activity: &Activity) -> Range<usize> {
        let own = self.stretch.filter(|&(_, started)| started == context.picture.started());
        let chosen = own.map(|(period, _)| period).or(context.narrowing.focus.period);
        let spike = || activity.spike.as_ref().map(|spike| spike.bins.clone());
        chosen.map(|it| activity.bins_of(it)).or_else(spike).unwrap_or(0..activity.bins.len())
    }

    fn draw_functions(
        &mut self,
        timeline: &Timeline,
        bars: &Bars,
        area: Rect,
        buffer: &mut Buffer,
    ) {
        let (activity, bins) = (bars.activity, &bars.selected);
        let (cpu, all) = (timeline.cpu(bins.clone()), timeline.cpu(0..activity.bins.len()));
        let title = format!("Selected: {}", activity.period_of(bins.clone()));
        let note = format!("{} of CPU time", seconds(Duration::from_nanos(cpu)));
        let area = panel(buffer, area, &title, faint(note).into());

        // The top functions keep their rows as the stretch moves, and its own come after them.
        let hottest = activity.hottest(bins.clone());
        let spike = activity.spike.as_ref().filter(|spike| spike.bins == *bins);
        let leader = spike.map(|spike| spike.function).or(hottest.first().map(|it| it.0));
        let own = leader.into_iter().chain(hottest.iter().take(HOTTEST_LISTED).map(|it| it.0));
        let functions: IndexSet<_> = activity.top.iter().copied().chain(own).collect();
        self.listed = functions.iter().map(|&it| timeline.function(it).clone()).collect();
        if let Some(leader) = leader.filter(|_| !self.has_picked) {
            self.cursor.seek(timeline.function(leader).clone());
        }
        self.cursor.follow(functions.len(), |spot, row| has_become(spot, &self.listed[row]));

        let chart = Text("", bars.scale.columns as u16);
        let grid =
            Grid::new(buffer, area, [Number("here", 5), Number("all", 5), Name("function"), chart]);
        grid.draw(buffer, (&mut self.cursor, true), functions.len(), |row| {
            let function = functions[row];
            let here = hottest.iter().find(|it| it.0 == function).map_or(0, |it| it.1);
            [
                heat(here as f64 / cpu.max(1) as f64),
                heat(timeline.totals[&function] as f64 / all as f64).style(theme::PLAIN),
                shorten(&self.listed[row].name, grid.widths()[2]).into(),
                bars.function(function, timeline.peak),
            ]
        });
    }
}
