//! The one table of keys, from which come dispatch, the hints at the bottom and the help.

use crossterm::event::KeyCode::{self, Char};
use crossterm::event::{KeyEvent, KeyModifiers};

use super::views::Tab::{self, Coverage, Flame, Health, Hotspots, Overview, Source, Threads, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Move(Motion),
    Left,
    Right,
    Enter,
    Back,
    Show(Tab),
    NextTab,
    PreviousTab,
    Search,
    /// Goes to the next match, or with `false` to the previous one.
    Match(bool),
    /// Goes to the next line not seen, or with `false` to the previous one.
    Unseen(bool),
    Hottest,
    Sort,
    Group,
    Recent,
    Idle,
    /// Makes the selected stretch longer, or with `false` shorter.
    Lengthen(bool),
    Invert,
    Open,
    Assembly,
    Criteria,
    Probe,
    Watch,
    Save,
    Freeze,
    Help,
    Suspend,
    Quit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Motion {
    Up,
    Down,
    PageUp,
    PageDown,
    First,
    Last,
}

pub struct Binding {
    pub label: &'static str,
    /// A word or two for the bottom line, which leaves out bindings without.
    pub hint: &'static str,
    pub help: &'static str,
    /// Empty for all views.
    pub tabs: &'static [Tab],
    keys: &'static [(KeyCode, Action)],
}

/// What a terminal sends for Ctrl with a letter.
const fn control(letter: char) -> KeyCode {
    Char((letter as u8 & 0x1f) as char)
}

macro_rules! bindings {
    ($($label:literal $tabs:tt $hint:literal $help:literal: $keys:expr;)+) => {
        &[$(Binding {
            label: $label, hint: $hint, help: $help, tabs: &$tabs, keys: $keys,
        }),+]
    };
}

/// In the order of the hints, so the most useful come first.
const BINDINGS: &[Binding] = {
    use Action::*;
    use KeyCode as Key;
    const SIDEWAYS: &[(Key, Action)] =
        &[(Key::Left, Left), (Char('h'), Left), (Key::Right, Right), (Char('l'), Right)];
    bindings! {
        "Enter" [Overview] "source" "Show the function's hottest line": &[(Key::Enter, Enter)];
        "Enter" [Hotspots] "source" "Show the hottest line, or select the caller or callee":
            &[(Key::Enter, Enter)];
        "Enter" [Coverage] "open" "Unfold the row, or show the function's source": &[(Key::Enter, Enter)];
        "Enter" [Source] "callee" "Follow the line's hottest call; Esc returns": &[(Key::Enter, Enter)];
        "Enter" [Flame] "zoom" "Zoom in on the function; Esc zooms out": &[(Key::Enter, Enter)];
        "Enter" [Threads] "filter" "Show only this thread's time in other views": &[(Key::Enter, Enter)];
        "Enter" [Time] "narrow to it" "Show only the selected stretch in other views":
            &[(Key::Enter, Enter)];
        "←→ hl" [Time] "move" "Move the selected stretch": SIDEWAYS;
        "+-" [Time] "length" "Make the stretch longer or shorter":
            &[(Char('+'), Lengthen(true)), (Char('='), Lengthen(true)), (Char('-'), Lengthen(false))];
        "H" [Time] "spike" "Select the largest spike": &[(Char('H'), Hottest)];
        "←→ hl" [Overview] "new code" "Switch between hot functions and new code": SIDEWAYS;
        "←→ hl" [Hotspots] "callers" "Move between the list, its lines, callers and callees": SIDEWAYS;
        "←→ hl" [Coverage] "fold" "Fold or unfold the row": SIDEWAYS;
        "←→ hl" [Source] "" "Switch between the two panes, or scroll sideways": SIDEWAYS;
        "←→ hl" [Flame] "" "Move sideways": SIDEWAYS;
        "b" [Hotspots] "group by" "Group by function, line, block, file or module": &[(Char('b'), Group)];
        "u" [Coverage] "never seen" "List the functions never seen, or return to the tree":
            &[(Char('u'), Unseen(true))];
        "H" [Source] "hottest" "Go to the hottest line; again for the next": &[(Char('H'), Hottest)];
        "H" [Hotspots, Flame] "" "Go to the hottest function": &[(Char('H'), Hottest)];
        "u U" [Source] "not seen" "Go to the next or previous code not seen":
            &[(Char('u'), Unseen(true)), (Char('U'), Unseen(false))];
        "c" [Source] "criteria" "Show the --criteria of the line, of its function, or none":
            &[(Char('c'), Criteria)];
        "a" [Source] "assembly" "Show or hide the assembly": &[(Char('a'), Assembly)];
        "o" [Flame] "source" "Show the function's hottest line": &[(Char('o'), Open)];
        "o" [Coverage] "source" "Show the source of the file or function": &[(Char('o'), Open)];
        "i" [Flame] "invert" "Put callees or callers on top": &[(Char('i'), Invert)];
        "s" [Hotspots, Coverage, Threads] "sort" "Change the order": &[(Char('s'), Sort)];
        "w" [Source] "watch" "Watch the line until it runs": &[(Char('w'), Watch)];
        "/" [Hotspots, Coverage, Source, Flame, Threads] "search" "Search": &[(Char('/'), Search)];
        "n N" [Hotspots, Coverage, Source, Flame, Threads] "" "Go to the next or previous match":
            &[(Char('n'), Match(true)), (Char('N'), Match(false))];
        "t" [Hotspots, Source, Flame] "recent" "Show the last few seconds, or all time":
            &[(Char('t'), Recent)];
        "I" [Overview, Hotspots, Source, Flame, Threads] ""
            "Show or hide the threads that only idle, under the wall clock": &[(Char('I'), Idle)];
        "p" [Hotspots, Coverage, Source] "probe here"
            "Put all probes on the file or function; again to release": &[(Char('p'), Probe)];
        "w" [Overview, Hotspots, Coverage] "watch" "Watch the function or line until it runs":
            &[(Char('w'), Watch)];
        "↑↓ kj" [] "" "Move": &[(Key::Up, Move(Motion::Up)), (Char('k'), Move(Motion::Up)),
            (Key::Down, Move(Motion::Down)), (Char('j'), Move(Motion::Down))];
        "PgUp PgDn" [] "" "Move by a page":
            &[(Key::PageUp, Move(Motion::PageUp)), (Key::PageDown, Move(Motion::PageDown))];
        "g G" [] "" "Go to the top or bottom":
            &[(Char('g'), Move(Motion::First)), (Key::Home, Move(Motion::First)),
            (Char('G'), Move(Motion::Last)), (Key::End, Move(Motion::Last))];
        "Tab 1-8" [] "next view" "Change the view": &[(Key::Tab, NextTab), (Key::BackTab, PreviousTab),
            (Char('1'), Show(Overview)), (Char('2'), Show(Hotspots)), (Char('3'), Show(Coverage)),
            (Char('4'), Show(Source)), (Char('5'), Show(Flame)), (Char('6'), Show(Threads)),
            (Char('7'), Show(Health)), (Char('8'), Show(Time))];
        "Esc" [] "back" "Go back, or drop the search, the stretch or the thread": &[(Key::Esc, Back)];
        "z" [] "freeze" "Freeze the picture; recording goes on": &[(Char('z'), Freeze)];
        "S" [] "save" "Save the recording now": &[(Char('S'), Save)];
        "Ctrl-Z" [] "" "Suspend sampcov": &[(control('z'), Suspend)];
        "?" [] "help" "Show this help": &[(Char('?'), Help), (Key::F(1), Help)];
        "q" [] "quit" "Quit; a live recording is saved": &[(Char('q'), Quit), (control('c'), Quit)];
    }
};

impl Action {
    pub fn needs_sampling(self) -> bool {
        matches!(self, Self::Probe | Self::Watch | Self::Save | Self::Freeze | Self::Recent)
    }
}

impl Motion {
    /// The row that it leads to, which may be past the last.
    pub fn from(self, row: usize, page: usize) -> usize {
        match self {
            Self::Up => row.saturating_sub(1),
            Self::Down => row.saturating_add(1),
            Self::PageUp => row.saturating_sub(page),
            Self::PageDown => row.saturating_add(page),
            Self::First => 0,
            Self::Last => usize::MAX,
        }
    }
}

impl Binding {
    pub fn action(&self) -> Action {
        self.keys[0].1
    }
}

pub fn bindings(tab: Tab) -> impl Iterator<Item = &'static Binding> {
    BINDINGS.iter().filter(move |binding| binding.tabs.is_empty() || binding.tabs.contains(&tab))
}

pub fn action(key: KeyEvent, tab: Tab) -> Option<Action> {
    let code = match key.code {
        Char(letter) if key.modifiers.contains(KeyModifiers::CONTROL) => control(letter),
        code => code,
    };
    let mut keys = bindings(tab).flat_map(|binding| binding.keys);
    keys.find(|(known, _)| *known == code).map(|&(_, action)| action)
}
