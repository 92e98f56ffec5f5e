//! Taking the terminal over, and giving it back however the dashboard ends.

use std::io::{self, BufWriter, Stdout};
use std::mem::ManuallyDrop;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{panic, thread};

use crossbeam_channel::Sender;
use crossterm::style::{Colored, ResetColor};
use crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, event, execute};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::signal::{Signal, raise};
use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;
use ratatui::buffer::Buffer;
use sampcov::capture::ptrace;

use super::{Event, theme};

/// The terminal is in raw mode and on its alternate screen.
static TAKEN: AtomicBool = AtomicBool::new(false);

pub struct Screen {
    /// Its `drop` panics if the terminal is gone, and does nothing that `leave` does not.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
    continued: Arc<AtomicBool>,
    reading: Arc<AtomicBool>,
}

impl Screen {
    /// Keys and changes of size go to `events`.
    pub fn open(events: Sender<Event>) -> io::Result<Self> {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            leave();
            report(info);
        }));
        let continued = Arc::new(AtomicBool::new(false));
        signal_hook::flag::register(signal_hook::consts::SIGCONT, continued.clone())?;
        let backend = CrosstermBackend::new(BufWriter::with_capacity(1 << 16, io::stdout()));
        let terminal = ManuallyDrop::new(Terminal::new(backend)?);
        let mut screen = Self { terminal, continued, reading: Arc::new(AtomicBool::new(true)) };
        screen.enter()?;
        let reading = screen.reading.clone();
        thread::Builder::new().name("keys".into()).spawn(move || read_keys(&events, &reading))?;
        Ok(screen)
    }

    /// False once the terminal has been closed, and an error once any thread has panicked.
    pub fn is_open(&self) -> io::Result<bool> {
        if !TAKEN.load(Ordering::Relaxed) {
            return Err(io::Error::other("the dashboard was closed by the panic above"));
        }
        Ok(!hung_up())
    }

    pub fn draw(&mut self, paint: impl FnOnce(&mut Buffer)) -> io::Result<()> {
        let drawn = self.terminal.try_draw(|frame| {
            paint(frame.buffer_mut());
            if Colored::ansi_color_disabled_memoized() {
                theme::remove_colours(frame.buffer_mut());
            }
            // After a panic, the frame would land on top of its message.
            TAKEN.load(Ordering::Relaxed).then_some(()).ok_or(io::ErrorKind::Interrupted)
        });
        match drawn.map(drop) {
            Err(error) if self.is_open()? => Err(error),
            _ => Ok(()),
        }
    }

    /// Does what Ctrl-Z does outside raw mode, but to sampcov alone.
    pub fn suspend(&mut self) -> io::Result<()> {
        leave();
        ptrace::between_samples(|| raise(Signal::SIGTSTP))?;
        self.continued.store(false, Ordering::Relaxed);
        self.enter()
    }

    /// Takes the terminal back from the shell, if something else stopped sampcov for a while.
    pub fn resume_if_continued(&mut self) -> io::Result<bool> {
        let continued = self.continued.swap(false, Ordering::Relaxed) && !hung_up();
        if continued {
            leave();
            self.enter()?;
        }
        Ok(continued)
    }

    fn enter(&mut self) -> io::Result<()> {
        terminal::enable_raw_mode()?;
        TAKEN.store(true, Ordering::Relaxed);
        execute!(io::stdout(), EnterAlternateScreen, cursor::Hide)?;
        // This clears the screen and makes the next frame a whole one.
        let size = self.terminal.size()?;
        self.terminal.resize(size.into())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.reading.store(false, Ordering::Relaxed);
        leave();
        // crossterm reads a closed terminal in an endless loop, until a read says to try later.
        if hung_up()
            && let Ok(never_ready) = EventFd::from_flags(EfdFlags::EFD_NONBLOCK)
        {
            _ = nix::unistd::dup2_stdin(&never_ready);
        }
    }
}

/// Failures are of no use here: they mean that there is no terminal left to restore.
fn leave() {
    if TAKEN.swap(false, Ordering::Relaxed) {
        _ = execute!(io::stdout(), ResetColor, LeaveAlternateScreen, cursor::Show);
        _ = terminal::disable_raw_mode();
    }
}

fn hung_up() -> bool {
    let stdout = io::stdout();
    let mut polled = [PollFd::new(stdout.as_fd(), PollFlags::empty())];
    poll(&mut polled, PollTimeout::ZERO).is_ok_and(|ready| ready > 0)
}

fn read_keys(events: &Sender<Event>, reading: &AtomicBool) -> io::Result<()> {
    while reading.load(Ordering::Relaxed) {
        if event::poll(Duration::from_millis(250))? {
            _ = events.send(event::read()?.as_key_press_event().map_or(Event::Redraw, Event::Key));
        }
    }
    Ok(())
}
