//! The `diff` command, and its text.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use sampcov::analysis::Analysis;
use sampcov::analysis::diff::{Changes, Diff, FileChange, FunctionChange, Pair};
use sampcov::analysis::profile::Focus;
use sampcov::binary::DebugSearch;
use sampcov::recording::{Choice, Counts, Criterion, Recording, Totals};
use sampcov::scope::Scope;
use sampcov::source::Sources;
use sampcov::text::figures::counted;
use sampcov::text::{clean, shorten};

use super::args::{self, DiffFormat};
use super::focus::FocusArgs;
use super::{Error, console, progress, saved, scope};

/// The most columns that a function's name takes.
const NAME_WIDTH: usize = 100;

pub fn diff(args: args::Diff) -> Result<(), Error> {
    let given = args.scope.choice()?;
    let is_given = given != Choice::default();
    let old_period = FocusArgs { from: args.old_from, to: args.old_to, ..args.focus };
    if args.new.is_none() && !args.focus.has_period() {
        return Err(Error::NothingToCompare);
    }
    let new_path = args.new.as_ref().unwrap_or(&args.old);
    let open = || rayon::join(|| Recording::open(&args.old), || Recording::open(new_path));
    let (old, new) = progress::during("opening", open);
    let (mut old, mut new) = (old?, new?);
    let old_focus = if old_period.has_period() {
        old_period.resolve(&old, &args.old)?
    } else {
        Focus { outside: args.new.is_none(), ..args.focus.resolve(&old, &args.old)? }
    };
    let focus = Pair { old: old_focus, new: args.focus.resolve(&new, new_path)? };
    let sources = Sources::new(args.paths.source_map);
    let scope = Scope::new(&scope::replace(&new.scope, given))?.with_sources(sources);
    let search = DebugSearch::from_env(args.paths.debug_dir);
    for recording in [&mut old, &mut new] {
        saved::apply(recording, &scope, &search);
    }
    args.tests.narrow(&mut [&mut old, &mut new])?;
    if is_given {
        scope.check(&old.modules).or_else(|_| scope.check(&new.modules))?;
    }
    let (old, new) = progress::during("comparing", || {
        let analyse = |recording, focus| Analysis::focused(Arc::new(recording), &scope, focus);
        rayon::join(|| analyse(old, focus.old), || analyse(new, focus.new))
    });
    if args.new.is_none() && old.profile.total().samples == 0 {
        return Err(Error::NothingToCompare);
    }
    for (side, Analysis { profile, recording, .. }) in [("old", &old), ("new", &new)] {
        profile
            .omissions(recording)
            .iter()
            .for_each(|it| console::say(format_args!("{side}: {it}")));
    }
    let diff = Diff::new(&old, &new);
    console::to_stdout(|out| match args.format {
        DiffFormat::Text if args.new.is_none() => write_hotspots(&diff, out),
        DiffFormat::Text => write(&diff, out),
        DiffFormat::Flamegraph => {
            let label = |path: &Path, focus: Focus| match focus.period {
                Some(period) if focus.outside => format!("all but {period}"),
                Some(period) => period.to_string(),
                None => path.file_name().unwrap_or_default().display().to_string(),
            };
            let title = format!("{} → {}", label(&args.old, focus.old), label(new_path, focus.new));
            let profiles = Pair { old: &old.profile, new: &new.profile };
            sampcov::report::write_differential_flamegraph(&title, profiles, out)
        }
        DiffFormat::Json => {
            serde_json::to_writer_pretty(&mut *out, &diff)?;
            writeln!(out)
        }
    })
}

fn write_hotspots(diff: &Diff, out: &mut dyn Write) -> io::Result<()> {
    let hotspots = diff.hotspots.iter().map(|moved| {
        let [old, new, noise] =
            [moved.share.old, moved.share.new, moved.noise].map(|it| it * 100.0);
        let (name, file) = (shorten(&moved.function, NAME_WIDTH), clean(&moved.file));
        let line =
            format!("{old:5.1}% -> {new:5.1}%  {:+5.1} ±{noise:<4.1} {name}  {file}", new - old);
        line.trim_end().to_owned()
    });
    list(out, "Hotspots whose self time moved by more than sampling noise", hotspots)
}

fn write(diff: &Diff, out: &mut dyn Write) -> io::Result<()> {
    write_hotspots(diff, out)?;
    let Pair { old, new } = diff.totals;
    writeln!(out, "\n{:<16}{:>20}{:>20}{:>9}", "Covered", "old", "new", "change")?;
    for &criterion in Criterion::ALL {
        let is_shown = |totals: &Totals| totals.iter().any(|(shown, _)| shown == criterion);
        if !is_shown(&old) && !is_shown(&new) {
            continue;
        }
        let unit = criterion.name();
        if !is_shown(&old) || !is_shown(&new) {
            let side = |totals: Totals| part(is_shown(&totals).then_some(totals[criterion]));
            writeln!(out, "  {unit:<14}{:>20}{:>20}", side(old), side(new))?;
            continue;
        }
        let (old, new) = (old[criterion], new[criterion]);
        let change = i64::from(new.covered()) - i64::from(old.covered());
        writeln!(out, "  {unit:<14}{:>20}{:>20}{change:>+9}", part(Some(old)), part(Some(new)))?;
    }
    let modules = diff.changed.modules.iter().map(|module| {
        let (newly, no_longer) = (module.blocks.newly, module.blocks.no_longer);
        format!("{}: {newly} newly seen, {no_longer} no longer seen", clean(&module.path))
    });
    section(out, "Blocks of builds in both recordings", modules)?;
    let functions = &diff.changed.functions;
    section(out, "Functions newly seen", functions.newly.iter().map(|it| function(it, "old")))?;
    let no_longer = functions.no_longer.iter().map(|it| function(it, "new"));
    section(out, "Functions no longer seen", no_longer)?;
    section(out, "Files whose covered lines differ", diff.changed.files.iter().map(file))?;
    let Changes { files, functions, .. } = &diff.uncertain;
    if files.is_empty() && functions.newly.is_empty() && functions.no_longer.is_empty() {
        return Ok(());
    }
    let functions = counted((functions.newly.len() + functions.no_longer.len()) as u64, "function");
    let files = counted(files.len() as u64, "file");
    writeln!(out, "\nLeft out: code in {files}, including {functions}, that one recording saw so")?;
    writeln!(
        out,
        "rarely that the other may have missed them. --format json lists them as `uncertain`."
    )
}

fn section(
    out: &mut dyn Write,
    title: &str,
    rows: impl ExactSizeIterator<Item = String>,
) -> io::Result<()> {
    writeln!(out)?;
    list(out, title, rows)
}

fn list(
    out: &mut dyn Write,
    title: &str,
    mut rows: impl ExactSizeIterator<Item = String>,
) -> io::Result<()> {
    match rows.len() {
        0 => writeln!(out, "{title}: none"),
        count => writeln!(out, "{title}: {count}"),
    }?;
    rows.try_for_each(|row| writeln!(out, "  {row}"))
}

fn part(counts: Option<Counts>) -> String {
    counts.map_or("absent".into(), |counts| format!("{} of {}", counts.covered(), counts.total))
}

fn function(change: &FunctionChange, other: &str) -> String {
    let line = change.line.map(|line| format!(":{line}")).unwrap_or_default();
    let absent = if change.in_both { String::new() } else { format!("  (absent from {other})") };
    format!("{}  {}{line}{absent}", shorten(&change.function, NAME_WIDTH), clean(&change.file))
}

fn file(change: &FileChange) -> String {
    let Pair { old, new } = change.counts;
    let mut text = format!("{}: {} -> {}", clean(&change.path), part(old), part(new));
    let seen =
        change.lines.iter().flat_map(|it| [("newly", &it.newly), ("no longer", &it.no_longer)]);
    for (when, lines) in seen.filter(|(_, lines)| !lines.is_empty()) {
        let runs = lines.chunk_by(|a, b| b - a == 1).map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
        text += &format!("\n    {when} seen: {}", Vec::from_iter(runs).join(", "));
    }
    text
}

#[cfg(test)]
mod tests {
    use sampcov::recording::fixture::Fixture;

    use super::*;

    #[test]
    fn the_text_of_a_diff() {
        let analyse = |it: Fixture| Analysis::new(Arc::new(it.build()), &Scope::default());
        let old = analyse(Fixture::demo().ran("main", 5));
        let new = analyse(Fixture::demo().samples("demo", &[("usage", 12)], 500));
        let mut text = Vec::new();
        write(&Diff::new(&old, &new), &mut text).unwrap();
        insta::assert_snapshot!(String::from_utf8(text).unwrap());
    }
}
