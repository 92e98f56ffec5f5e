//! The state that all views share, and what each action does to it.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::buffer::Buffer;
use ratatui::text::Span;
use sampcov::analysis::profile::Focus;
use sampcov::session::Command;
use sampcov::source::Sources;
use sampcov::text::file_name;

use super::chrome::{self, Chrome};
use super::derived::{Derived, Jobs};
use super::keys::{self, Action};
use super::lens::{Lens, Narrowing};
use super::picture::Picture;
use super::views::{Context, Effect, Tab, View, Views, watch_state};
use super::widgets::{Direction, Scroll, Search, remark};
use super::{help, theme};

/// What the state asks of the world outside it.
#[derive(Debug, PartialEq, Eq)]
pub enum Request {
    Send(Command),
    Suspend,
    Quit,
}

pub struct App {
    jobs: Jobs,
    sources: Sources,
    latest: Option<Picture>,
    /// Shown in place of the latest picture.
    frozen: Option<Picture>,
    views: Views,
    tab: Tab,
    /// The views to which Esc leads back.
    trail: Vec<Tab>,
    narrowing: Narrowing,
    /// The globs of `--test`.
    tests: Vec<String>,
    lens: Derived<Narrowing, Lens>,
    search: Search,
    typing: bool,
    help: Option<Scroll>,
    /// Shown until the next key.
    message: Option<Span<'static>>,
}

impl App {
    pub fn new(sources: Sources, jobs: Jobs) -> Self {
        Self {
            jobs,
            sources,
            latest: None,
            frozen: None,
            views: Views::default(),
            tab: Tab::default(),
            trail: Vec::new(),
            narrowing: Narrowing::default(),
            tests: Vec::new(),
            lens: Derived::default(),
            search: Search::default(),
            typing: false,
            help: None,
            message: None,
        }
    }

    /// Starts with what the command line has chosen.
    pub fn narrow(&mut self, focus: Focus, tests: Vec<String>) {
        (self.narrowing.focus, self.tests) = (focus, tests);
    }

    pub fn receive(&mut self, picture: Picture) {
        self.latest.iter().for_each(|old| self.narrowing.follow(old, &picture));
        let news = self.latest.as_ref().and_then(|old| news(old, &picture));
        self.message = news.or(self.message.take());
        self.latest = Some(picture);
    }

    pub fn draw(&mut self, buffer: &mut Buffer) {
        self.jobs.begin_frame();
        self.jobs.meter().time(|| self.paint(buffer));
    }

    fn paint(&mut self, buffer: &mut Buffer) {
        let Some(body) = chrome::body(buffer) else { return };
        let Some(latest) = &self.latest else {
            return remark(buffer, body, "Starting…");
        };
        let Self { tab, narrowing, typing, .. } = *self;
        let (frozen, message, search) =
            (self.frozen.is_some(), self.message.as_ref(), &self.search);
        let is_narrowed = narrowing.has_thread() || narrowing.focus.period.is_some();
        let can_go_back = !self.trail.is_empty() || is_narrowed || !search.is_empty();
        if tab.uses_lens() {
            let picture = self.frozen.as_ref().unwrap_or(latest).clone();
            let version = picture.profile_version;
            self.lens.get(&self.jobs, narrowing, version, move || Lens::new(&picture, narrowing));
        }
        let lens = self.lens.last().filter(|_| tab.uses_lens()).map(|lens| &**lens);
        let tests = &self.tests;
        Chrome {
            latest,
            frozen,
            tab,
            narrowing,
            lens,
            tests,
            search,
            typing,
            message,
            can_go_back,
        }
        .draw(buffer);
        match &mut self.help {
            Some(scroll) => help::draw(tab, scroll, body, buffer),
            None => _ = self.with_view(|view, context| view.draw(context, body, buffer)),
        }
    }

    pub fn press(&mut self, key: KeyEvent) -> Option<Request> {
        self.message = None;
        if self.typing && self.type_key(key) {
            return None;
        }
        let action = keys::action(key, self.tab)?;
        if let Some(scroll) = &mut self.help {
            match action {
                Action::Move(motion) => scroll.go(motion),
                _ => self.help = None,
            }
            if matches!(action, Action::Move(_) | Action::Help | Action::Back | Action::Enter) {
                return None;
            }
        }
        self.act(action)
    }

    fn act(&mut self, action: Action) -> Option<Request> {
        let sampling = self.latest.as_ref().is_some_and(|picture| picture.sampling().is_some());
        let step = |by: usize| Tab::ALL[(self.tab as usize + by) % Tab::ALL.len()];
        match action {
            Action::Freeze if self.frozen.is_some() => self.frozen = None,
            _ if action.needs_sampling() && !sampling => {
                self.say("That key needs a live recording.")
            }
            Action::Quit => return Some(Request::Quit),
            Action::Suspend => return Some(Request::Suspend),
            Action::Save => {
                self.say("Saving…");
                return Some(Request::Send(Command::Save));
            }
            Action::Freeze => self.frozen = self.latest.clone(),
            Action::Recent => {
                (self.narrowing.recent, self.narrowing.focus.period) =
                    (!self.narrowing.recent, None)
            }
            Action::Idle => self.toggle_idle(),
            Action::Help => self.help = Some(Scroll::default()),
            Action::Show(tab) => self.show(tab),
            Action::NextTab => self.show(step(1)),
            Action::PreviousTab => self.show(step(Tab::ALL.len() - 1)),
            Action::Search => (self.search, self.typing) = (Search::default(), true),
            Action::Match(_) if self.search.is_empty() => self.say("Press / to search."),
            Action::Match(forward) => self.find(Direction::new(forward)),
            Action::Back => self.back(),
            _ => {
                return self
                    .with_view(|view, context| view.act(context, action))?
                    .and_then(|it| self.apply(it));
            }
        }
        None
    }

    fn apply(&mut self, effect: Effect) -> Option<Request> {
        match effect {
            Effect::Say(text) => self.say(text),
            Effect::Open(target) => {
                self.views.open(target);
                self.enter(Tab::Source);
            }
            Effect::Filter(thread) => {
                self.narrowing.set_thread(thread);
                thread.into_iter().for_each(|_| self.enter(Tab::Hotspots));
            }
            Effect::Period(period, function) => {
                self.narrowing.set_period(period);
                self.views.select(function);
                self.enter(Tab::Hotspots);
            }
            Effect::Probe(focus) => {
                let released = self.latest.as_ref()?.sampling()?.focus == Some(focus);
                return Some(Request::Send(Command::Focus((!released).then_some(focus))));
            }
            Effect::Watch(place) => {
                self.say(format!("Watching {}; its state is in 1 Overview.", file_name(&place)));
                return Some(Request::Send(Command::Watch(place)));
            }
        }
        None
    }

    fn toggle_idle(&mut self) {
        let idle = self.latest.as_ref().map_or(0, |picture| picture.profile.hidden_threads());
        let shown = &mut self.narrowing.focus.show_idle;
        *shown = !*shown && idle > 0;
        let text = match *shown {
            _ if idle == 0 => "No thread is hidden for only idling.",
            true => "Idle threads are counted.",
            false => "Idle threads are hidden.",
        };
        self.say(text);
    }

    /// Returns whether the key was for the search text.
    fn type_key(&mut self, key: KeyEvent) -> bool {
        match key.code {
            KeyCode::Char(c) if !key.modifiers.contains(KeyModifiers::CONTROL) => {
                self.search.0.push(c)
            }
            KeyCode::Backspace => self.typing = self.search.0.pop().is_some(),
            KeyCode::Esc => (self.search, self.typing) = (Search::default(), false),
            code => {
                self.typing = false;
                return code == KeyCode::Enter;
            }
        }
        if !self.search.is_empty() {
            self.find(Direction::Here);
        }
        true
    }

    fn find(&mut self, direction: Direction) {
        if self.with_view(|view, context| view.find(context, direction)) != Some(true) {
            self.message = Some(Span::styled("No match.", theme::WARNING));
        }
    }

    fn show(&mut self, tab: Tab) {
        (self.tab, self.trail, self.search) = (tab, Vec::new(), Search::default());
    }

    fn enter(&mut self, tab: Tab) {
        self.trail.push(std::mem::replace(&mut self.tab, tab));
    }

    fn back(&mut self) {
        if self.views.get(self.tab).back() {
            return;
        }
        let previous = self.trail.pop();
        self.tab = previous.unwrap_or(self.tab);
        match previous {
            Some(Tab::Threads) => self.narrowing.set_thread(None),
            Some(Tab::Time) => self.narrowing.set_period(None),
            Some(_) => {}
            None if !self.search.is_empty() => self.search = Search::default(),
            None if self.narrowing.focus.period.is_some() => self.narrowing.set_period(None),
            None => self.narrowing.set_thread(None),
        }
    }

    fn say(&mut self, text: impl Into<String>) {
        self.message = Some(Span::styled(text.into(), theme::STRONG));
    }

    fn with_view<T>(&mut self, act: impl FnOnce(&mut dyn View, &Context) -> T) -> Option<T> {
        let context = Context {
            picture: self.frozen.as_ref().or(self.latest.as_ref())?,
            lens: self.lens.last(),
            narrowing: self.narrowing,
            jobs: &self.jobs,
            sources: &self.sources,
            search: &self.search,
        };
        Some(act(self.views.get(self.tab), &context))
    }
}

/// What has happened between two pictures that the user may be waiting for.
fn news(old: &Picture, new: &Picture) -> Option<Span<'static>> {
    let (was, is) = (old.live.as_ref()?, new.live.as_ref()?);
    if is.ended {
        let text = "The target has exited. What was recorded stays here until you quit.";
        return Some(Span::styled(text, theme::WARNING));
    }
    if was.saved != is.saved {
        return Some(match &is.saved.as_ref()?.1 {
            Ok(path) => Span::styled(format!("Saved to {}", path.display()), theme::STRONG),
            Err(error) => Span::styled(format!("Not saved: {error}"), theme::WARNING),
        });
    }
    let before =
        old.run()?.watches.iter().map(|watch| (watch.hit.is_some(), watch.problem.is_some()));
    let mut watches =
        new.run()?.watches.iter().zip(before.chain(std::iter::repeat((false, false))));
    let (watch, _) =
        watches.find(|(watch, before)| (watch.hit.is_some(), watch.problem.is_some()) > *before)?;
    let state = watch_state(new, watch);
    Some(Span::styled(format!("Watch {}: {}", file_name(&watch.place), state.content), state.style))
}
