//! Colours by role. Each is a middle tone that reads on light and on dark backgrounds, and a glyph
//! or a number always says the same. Heat is warm; coverage is green, and never red.

use ratatui::buffer::Buffer;
use ratatui::style::{Color, Modifier, Style};
use ratatui::text::Span;
use sampcov::coverage::inference::Status;
use sampcov::source::Token;

const GREY: Color = Color::Indexed(244);

const fn colour(index: u8) -> Style {
    Style::new().fg(Color::Indexed(index))
}

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = PLAIN.add_modifier(Modifier::BOLD);
pub const FAINT: Style = PLAIN.fg(GREY);
pub const ACCENT: Style = colour(32);
pub const TITLE: Style = ACCENT.add_modifier(Modifier::BOLD);
pub const SELECTED: Style = STRONG.fg(Color::Reset).add_modifier(Modifier::REVERSED);
pub const CURRENT_TAB: Style = TITLE.add_modifier(Modifier::REVERSED);
pub const MATCH: Style = colour(164).add_modifier(Modifier::BOLD.union(Modifier::UNDERLINED));
pub const WARNING: Style = colour(166).add_modifier(Modifier::BOLD);
pub const OBSERVED: Style = colour(71);
pub const INFERRED: Style = colour(37);
pub const ESTIMATED: Style = colour(104);

pub fn heat(share: f64) -> Style {
    match share {
        0.2.. => colour(203).add_modifier(Modifier::BOLD),
        0.05.. => colour(172),
        0.005.. => colour(137),
        _ => FAINT,
    }
}

pub fn status(status: Status) -> Span<'static> {
    match status {
        Status::Observed => Span::styled("●", OBSERVED),
        Status::Inferred => Span::styled("◐", INFERRED),
        Status::NotSeen => Span::styled("○", FAINT),
        Status::NotRun => Span::styled("×", PLAIN),
    }
}

pub fn token(token: Token) -> Style {
    match token {
        Token::Plain => PLAIN,
        Token::Keyword => colour(134),
        Token::Type => colour(32),
        Token::Number | Token::Macro => colour(67),
        Token::String => colour(101),
        Token::Comment => FAINT.add_modifier(Modifier::ITALIC),
    }
}

/// A box of the flame graph: warm for code in scope, cool for the rest. `variant` picks the shade.
pub fn flame(in_scope: bool, variant: u64) -> Style {
    let shades = if in_scope { [209, 215, 221, 216, 222] } else { [110, 146, 152, 153, 109] };
    colour(16).bg(Color::Indexed(shades[variant as usize % shades.len()]))
}

pub const FLAME_MATCH: Style = MATCH.fg(Color::Indexed(231)).bg(Color::Indexed(127));

/// For `NO_COLOR`. Grey becomes dim, and a box of the flame graph is underlined to its end.
pub fn remove_colours(buffer: &mut Buffer) {
    for cell in &mut buffer.content {
        cell.modifier.set(Modifier::DIM, cell.fg == GREY);
        if cell.bg != Color::Reset {
            cell.modifier |= Modifier::UNDERLINED;
        }
        (cell.fg, cell.bg) = (Color::Reset, Color::Reset);
    }
}
