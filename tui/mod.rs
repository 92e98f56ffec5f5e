//! The dashboard. A key becomes an action, an action changes the state, and the state is drawn
//! over the latest picture of the recording. Whatever can be slow happens on another thread.

mod app;
mod chrome;
mod derived;
mod feed;
mod help;
mod keys;
mod lens;
mod picture;
mod terminal;
#[cfg(test)]
mod tests;
mod theme;
mod views;
mod widgets;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crossbeam_channel::Receiver;
use crossterm::event::KeyEvent;
use sampcov::analysis::profile::Focus;
use sampcov::recording::Recording;
use sampcov::scope::Scope;
use sampcov::session::{Command, Link};
use sampcov::source::Sources;

use app::{App, Request};
use derived::Jobs;
use feed::Feed;
use picture::Picture;
use terminal::Screen;

/// How often signals and the terminal's end are looked for.
const TICK: Duration = Duration::from_millis(100);
/// How long a frame waits for its jobs before it is drawn without them.
const PATIENCE: Duration = Duration::from_millis(8);

pub enum Input {
    Live(Link),
    Saved {
        recording: Arc<Recording>,
        /// How the views are narrowed at first.
        focus: Focus,
        /// The globs of `--test`, to which the recording has been narrowed.
        tests: Vec<String>,
    },
}

enum Event {
    Key(KeyEvent),
    Picture(Box<Picture>),
    /// The window has a new size, or a job has finished.
    Redraw,
    /// The recording is over, other than by the target's exit.
    Over,
}

/// Shows the dashboard until the user quits, `quit` is set, the terminal closes or the recording
/// ends with the target still running. A live recording is then told to stop.
pub fn run(input: Input, scope: Scope, sources: Sources, quit: Arc<AtomicBool>) -> io::Result<()> {
    let (sender, events) = crossbeam_channel::unbounded();
    let jobs = Jobs::new(sender.clone(), PATIENCE);
    let meter = jobs.meter();
    let mut app = App::new(sources, jobs);
    if let Input::Saved { focus, tests, .. } = &input {
        app.narrow(*focus, tests.clone());
    }
    let feed = Feed::start(input, scope, sender.clone(), meter);
    // Keys must not queue for a CPU behind the threads that read a large binary.
    sampcov::os::clock::wake_promptly();
    let shown =
        Screen::open(sender).and_then(|screen| show(screen, &mut app, &feed, &events, &quit));
    feed.send(Command::Stop);
    shown
}

fn show(
    mut screen: Screen,
    app: &mut App,
    feed: &Feed,
    events: &Receiver<Event>,
    quit: &AtomicBool,
) -> io::Result<()> {
    let mut changed = true;
    while !quit.load(Ordering::Relaxed) && screen.is_open()? {
        if screen.resume_if_continued()? || changed {
            screen.draw(|buffer| app.draw(buffer))?;
        }
        changed = match events.recv_timeout(TICK) {
            Ok(Event::Key(key)) => {
                match app.press(key) {
                    Some(Request::Quit) => break,
                    Some(Request::Suspend) => screen.suspend()?,
                    Some(Request::Send(command)) => feed.send(command),
                    None => {}
                }
                true
            }
            Ok(Event::Picture(picture)) => {
                app.receive(*picture);
                true
            }
            Ok(Event::Redraw) => true,
            Ok(Event::Over) => break,
            Err(_) => false,
        };
    }
    Ok(())
}
