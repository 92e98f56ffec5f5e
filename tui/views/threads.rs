//! The target's threads and their shares of the time. Choosing one filters other views.

use std::cmp::Reverse;
use std::time::Duration;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use rustc_hash::{FxHashMap, FxHashSet};
use sampcov::analysis::profile::{Focus, RunThread};
use sampcov::recording::{Thread, ThreadId, ThreadState, Weight};
use sampcov::text::figures::{counted, seconds};
use sampcov::text::keep_start;

use super::{Context, Effect, View, WORKING, next};
use crate::tui::derived::Derived;
use crate::tui::keys::Action;
use crate::tui::lens::{Lens, Narrowing};
use crate::tui::picture::Picture;
use crate::tui::theme;
use crate::tui::widgets::Column::{Name, Number, Text};
use crate::tui::widgets::figures::{heat, heat_bar};
use crate::tui::widgets::{Cursor, Direction, Grid, choices, faint, panel, remark};

const ORDERS: [(Order, &str); 3] =
    [(Order::Time, "CPU time"), (Order::Name, "name"), (Order::Id, "id")];

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Order {
    #[default]
    Time,
    Name,
    Id,
}

#[derive(Default)]
pub struct Threads {
    order: Order,
    rows: Derived<Order, Vec<Row>>,
    cursor: Cursor<RunThread>,
}

struct Row {
    id: RunThread,
    thread: Thread,
    cpu: Duration,
    waiting: Duration,
    only_idles: bool,
    /// Its shares of all CPU time, and of that of the last few seconds.
    share: f64,
    recent: f64,
}

fn rows(picture: &Picture, order: Order) -> Vec<Row> {
    let all = Lens::new(picture, Narrowing { focus: Focus::ALL, ..Narrowing::default() });
    let times: FxHashMap<_, _> = all.profile.threads().iter().map(|time| (time.id, time)).collect();
    let busy = FxHashSet::from_iter(picture.profile.threads().iter().map(|time| time.id));
    let mut recent = FxHashMap::<ThreadId, u64>::default();
    for (key, weight) in
        picture.sampling().iter().flat_map(|live| &live.recent).filter(|(key, _)| !key.waiting)
    {
        *recent.entry(key.thread).or_default() += weight.nanos;
    }
    let all_recent = recent.values().sum::<u64>().max(1) as f64;
    let mut rows = Vec::new();
    for (index, run) in picture.recording.runs.iter().enumerate() {
        for (thread, number) in run.threads.iter().zip(0..) {
            let id = RunThread { run: index, thread: ThreadId(number) };
            let [total, waiting] =
                times.get(&id).map_or([Weight::default(); 2], |it| [it.total, it.waiting]);
            let cpu = Duration::from_nanos(total.nanos - waiting.nanos);
            rows.push(Row {
                id,
                thread: thread.clone(),
                cpu,
                waiting: Duration::from_nanos(waiting.nanos),
                only_idles: times.contains_key(&id) && !busy.contains(&id),
                share: cpu.div_duration_f64(picture.vitals.cpu.max(Duration::from_nanos(1))),
                recent: recent.get(&id.thread).map_or(0.0, |&nanos| nanos as f64 / all_recent),
            });
        }
    }
    match order {
        Order::Time => rows.sort_by_key(|row| Reverse(row.cpu)),
        Order::Name => rows.sort_by(|a, b| a.thread.name.cmp(&b.thread.name)),
        Order::Id => rows.sort_by_key(|row| (row.thread.pid, row.thread.tid)),
    }
    rows
}

impl View for Threads {
    fn draw(&mut self, context: &Context, area: Rect, buffer: &mut Buffer) {
        let (picture, order) = (context.picture.clone(), self.order);
        // States change without new samples, and time passes with each picture.
        let version = picture.vitals.duration.as_nanos() as u64;
        let rows = self.rows.get(context.jobs, order, version, move || rows(&picture, order));
        let title =
            rows.as_ref().map_or("Threads".into(), |rows| counted(rows.len() as u64, "thread"));
        let area = panel(buffer, area, &title, choices("by ", &ORDERS, order));
        let Some(rows) = rows else { return remark(buffer, area, WORKING) };
        let shown = |wanted: bool, width| if wanted { width } else { 0 };
        let columns = [
            Number("share", 5),
            Text("", area.width / 8),
            Number("recent", shown(context.picture.sampling().is_some(), 6)),
            Number("CPU", 8),
            Number("waiting", shown(rows.iter().any(|row| !row.waiting.is_zero()), 8)),
            Name("name"),
            Text("state", 9),
            Number(
                "process",
                shown(rows.iter().any(|row| row.thread.pid != rows[0].thread.pid), 7),
            ),
            Number("thread", 7),
        ];
        let grid = Grid::new(buffer, area, columns);
        let [_, bar, _, _, _, name, ..] = grid.widths();
        self.cursor.follow(rows.len(), |&id, row| rows[row].id == id);
        grid.draw(buffer, (&mut self.cursor, true), rows.len(), |row| {
            let Row { id, thread, cpu, waiting, only_idles, share, recent } = &rows[row];
            let time =
                |time: &Duration| if time.is_zero() { String::new() } else { seconds(*time) };
            let number =
                |id: i32| faint(if id == 0 { "many".into() } else { id.to_string() }).into();
            let chosen = if context.narrowing.chooses(*id, thread) { " ◆ chosen" } else { "" };
            let short = keep_start(&thread.name, name.saturating_sub(chosen.len()));
            let state = match thread.state {
                _ if *only_idles => faint("‖ idle").into(),
                ThreadState::Running => Line::styled("▶ running", theme::ACCENT),
                ThreadState::Waiting => Line::from("‖ waiting"),
                ThreadState::Exited => faint("■ exited").into(),
            };
            [
                heat(*share),
                heat_bar(*share, 1.0, bar),
                heat(*recent),
                time(cpu).into(),
                time(waiting).into(),
                vec![
                    context.search.mark(&thread.name, short, theme::PLAIN),
                    Span::styled(chosen, theme::TITLE),
                ]
                .into(),
                state,
                number(thread.pid),
                number(thread.tid),
            ]
        });
    }

    fn act(&mut self, context: &Context, action: Action) -> Option<Effect> {
        let id_at = |row: usize| Some(self.rows.last()?.get(row)?.id);
        match action {
            Action::Move(motion) => self.cursor.go(motion, id_at),
            Action::Sort => self.order = next(&ORDERS, self.order),
            Action::Enter => {
                let Row { id, thread, .. } = self.rows.last()?.get(self.cursor.index())?;
                let is_chosen = context.narrowing.chooses(*id, thread);
                return Some(Effect::Filter((!is_chosen).then_some(*id)));
            }
            _ => {}
        }
        None
    }

    fn find(&mut self, context: &Context, direction: Direction) -> bool {
        let Some(rows) = self.rows.last() else { return false };
        let matches =
            |row: &&Row| context.search.matches(&format!("{} {}", row.thread.name, row.thread.tid));
        let found =
            direction.rows(self.cursor.index(), rows.len()).map(|row| &rows[row]).find(matches);
        found.map(|row| self.cursor.seek(row.id)).is_some()
    }
}
