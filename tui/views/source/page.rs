//! Draws the lines of a source file between their gutters and their branch outcomes.

use std::sync::Arc;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use sampcov::analysis::coverage::{FileCoverage, FunctionCoverage, UnprovenTime};
use sampcov::arch::address::ElfAddress;
use sampcov::coverage::inference::Status;
use sampcov::recording::{ModuleIndex, Watch};
use sampcov::text::clean;
use unicode_width::UnicodeWidthChar;

use super::text::{Marks, Text};
use crate::tui::picture::Picture;
use crate::tui::theme;
use crate::tui::views::Context;
use crate::tui::views::overview::watch_state;
use crate::tui::widgets::Column::{self, Name, Number};
use crate::tui::widgets::figures::heat;
use crate::tui::widgets::{Cursor, Grid, faint, wrapped};

const TAB_WIDTH: usize = 4;
/// A line with more outcomes than this shows their count, and not a glyph for each.
const MOST_GLYPHS: usize = 8;

pub struct Page<'a> {
    pub picture: &'a Picture,
    pub path: Arc<str>,
    pub module: ModuleIndex,
    pub text: Arc<Text>,
    pub marks: Arc<Marks>,
}

impl Page<'_> {
    pub fn coverage(&self) -> Option<&FileCoverage> {
        self.picture.coverage.file(&self.path)
    }

    pub fn status(&self, line: u32) -> Option<Status> {
        self.coverage()?.status(line)
    }

    fn functions(&self) -> impl Iterator<Item = &FunctionCoverage> {
        self.coverage().into_iter().flat_map(|file| self.picture.coverage.functions_in(file))
    }

    pub fn has_criteria(&self) -> bool {
        self.functions().any(|function| function.complexity.is_some())
    }

    /// The function that starts last before the line, of those with code from it if there are any.
    /// That tells a closure from the rest of the function around it.
    pub fn function_around(&self, line: u32) -> Option<&FunctionCoverage> {
        let coverage = &self.picture.coverage;
        let (file, module) = (coverage.file_index(&self.path)?, coverage.module(self.module)?);
        let blocks = self.text.blocks.get(&line).into_iter().flatten();
        let owners = blocks.flat_map(|&block| module.functions_at(block));
        let starts_before = |function: &&FunctionCoverage| {
            function.place.is_some_and(|(at, start)| at == file && start <= line)
        };
        let owners = owners.map(|index| &coverage.functions[index]).filter(starts_before);
        (owners.max_by_key(|it| it.place))
            .or_else(|| self.functions().filter(starts_before).max_by_key(|it| it.place))
    }

    pub fn source(&self, line: u32) -> &str {
        self.text.source.listing().map_or("", |listing| listing.line(line))
    }

    /// The line's hottest address, or else the start of a block of it, covered if possible.
    pub fn address(&self, line: u32) -> Option<ElfAddress> {
        self.marks.addresses.get(&line).copied().or_else(|| {
            let table = self.picture.recording[self.module].table.as_ref()?;
            let proof = self.picture.coverage.module(self.module).map(|module| &module.proof);
            let blocks = self.text.blocks.get(&line)?.iter().rev();
            let block =
                blocks.max_by_key(|&&block| proof.map(|proof| proof.block(block).is_covered()))?;
            Some(table[*block].start)
        })
    }

    /// `skip` columns of each line are scrolled out at the left.
    pub fn draw(
        &self,
        context: &Context,
        cursor: (&mut Cursor<u32>, bool),
        skip: usize,
        area: Rect,
        buffer: &mut Buffer,
    ) {
        let numbers = &self.marks.numbers;
        let digits = numbers.last().map_or(0, |last| last.to_string().len() as u16).max(4);
        let columns = [
            Number("self", 5),
            Number("total", 5),
            Number("line", digits),
            Column::Text("ran", 3),
            Name(""),
        ];
        let grid = Grid::new(buffer, area, columns);
        let width = grid.widths()[4];
        grid.draw(buffer, cursor, numbers.len(), |row| {
            let line = numbers[row];
            let shares = self.marks.heat.get(&line).copied().unwrap_or_default();
            let glyph = self.status(line).map(theme::status).unwrap_or_default();
            let notes = self.notes(line);
            let room = width.saturating_sub(notes.iter().map(Span::width).sum::<usize>() + 1);
            let code = self.code(context, line, skip, room);
            [
                heat(shares.own),
                heat(if shares.total > shares.own { shares.total } else { 0.0 }),
                faint(line.to_string()).into(),
                vec![" ".into(), glyph].into(),
                code.into_iter().chain(notes).collect(),
            ]
        });
    }

    /// The columns `skip..skip + width` of a line, highlighted, with tabs expanded.
    fn code(&self, context: &Context, line: u32, skip: usize, width: usize) -> Vec<Span<'static>> {
        let Some(listing) = self.text.source.listing() else {
            return vec![faint(sampcov::text::shorten(self.function(line).unwrap_or(""), width))];
        };
        let style = match self.status(line) {
            _ if context.search.matches(listing.line(line)) => Some(theme::MATCH),
            Some(Status::NotSeen | Status::NotRun) => Some(theme::FAINT),
            _ => None,
        };
        let (mut spans, mut column) = (Vec::new(), 0);
        for (token, piece) in listing.tokens(line) {
            let mut shown = String::new();
            for c in piece.chars() {
                let size =
                    if c == '\t' { TAB_WIDTH - column % TAB_WIDTH } else { c.width().unwrap_or(1) };
                column += size;
                match column.saturating_sub(skip).min(size) {
                    _ if column > skip + width => break,
                    visible if c == '\t' || visible < size => shown += &" ".repeat(visible),
                    _ => shown.push(c),
                }
            }
            spans.push(Span::styled(
                clean(&shown).into_owned(),
                style.unwrap_or(theme::token(token)),
            ));
            if column > skip + width {
                spans.push(faint("…"));
                break;
            }
        }
        spans
    }

    /// The name of a function that has code from the line.
    fn function(&self, line: u32) -> Option<&str> {
        let module = &self.picture.recording[self.module];
        let address = self.address(line)?;
        let here = |source: Option<(&Arc<str>, u32)>| source == Some((&self.path, line));
        let sampled = module.places.get(address).find(|location| here(location.source));
        sampled.map(|location| &**location.function).or_else(|| {
            let table = module.table.as_ref()?;
            Some(table[table[table.block_at(address)?].function].name.as_str())
        })
    }

    fn decisions(&self, line: u32) -> Vec<&[Status]> {
        let Some(file) = self.coverage() else { return Vec::new() };
        file.decisions_at(line).iter().map(|decision| file.outcomes(decision)).collect()
    }

    fn unproven_time(&self, line: u32) -> Option<UnprovenTime> {
        self.coverage()?.unproven_time.get(&line).copied()
    }

    fn watch(&self, line: u32) -> Option<&Watch> {
        self.picture.run()?.watches.iter().find(|watch| {
            let place = watch.place.rsplit_once(':');
            place.is_some_and(|(file, at)| {
                at.parse() == Ok(line) && std::path::Path::new(&*self.path).ends_with(file)
            })
        })
    }

    /// What follows the code: the outcomes of each decision, and whether the line is watched.
    fn notes(&self, line: u32) -> Vec<Span<'static>> {
        let decisions = self.decisions(line);
        let (seen, all) = tally(&decisions);
        let mut notes = Vec::new();
        if all > MOST_GLYPHS {
            let style = if seen == all { theme::OBSERVED } else { theme::FAINT };
            notes.extend(["  ".into(), Span::styled(format!("[{seen}/{all}]"), style)]);
        } else {
            for (index, outcomes) in decisions.into_iter().enumerate() {
                notes.push(faint(if index == 0 { "  [" } else { "[" }));
                notes.extend(outcomes.iter().copied().map(theme::status).chain([faint("]")]));
            }
        }
        notes.extend(self.unproven_time(line).map(|cause| match cause {
            UnprovenTime::Moved => faint("  (time in moved code)"),
            UnprovenTime::Unconfirmed => faint("  (time unconfirmed)"),
        }));
        notes.extend(self.watch(line).map(|_| Span::styled("  ◆ watched", theme::TITLE)));
        notes
    }

    /// Says in words what the glyphs of a line mean, in as many rows as that takes.
    pub fn describe(&self, line: u32, width: u16) -> Vec<Line<'static>> {
        let mut spans = vec![Span::styled(format!("Line {line}  "), theme::STRONG)];
        let meaning = match self.status(line) {
            Some(Status::Observed) => " observed to run",
            Some(Status::Inferred) => " inferred: it must have run",
            Some(Status::NotRun) => " not run: a trap lay on it throughout",
            Some(Status::NotSeen) => " not seen, which is no proof that it never ran",
            None if self.coverage().is_none() => "coverage is not counted in this file",
            None if self.marks.heat.contains_key(&line) => {
                "took time, but the compiler marked no statement here to count"
            }
            None => "no statement is counted here",
        };
        spans.extend(self.status(line).map(theme::status));
        if let Some(cause) = self.unproven_time(line) {
            spans.push(faint(format!(" not seen: {}", cause.explanation())));
        } else {
            spans.push(faint(meaning));
        }
        if self.status(line).is_none_or(Status::is_covered) && !self.decisions(line).is_empty() {
            let missing = self.coverage().and_then(|file| file.missing_outcomes(line));
            spans
                .push(faint(format!("; {}", missing.as_deref().unwrap_or("seen going every way"))));
        }
        if let Some(state) = self.watch(line).map(|watch| watch_state(self.picture, watch)) {
            spans.truncate(1);
            spans.extend([
                faint("watch "),
                Span::styled(clean(&state.content).into_owned(), state.style),
            ]);
        }
        if spans.iter().map(Span::width).sum::<usize>() < width.into() {
            return vec![spans.into()];
        }
        let lead = spans.remove(0);
        wrapped(lead, &Line::from(spans).to_string(), theme::FAINT, width)
    }
}

fn tally(decisions: &[&[Status]]) -> (usize, usize) {
    let outcomes = || decisions.iter().copied().flatten();
    (outcomes().filter(|status| status.is_covered()).count(), outcomes().count())
}
