//! One page without scripts: each source file, with its survivors under their lines.

use std::io::{self, Write};

use super::{File, describe, tally};
use crate::mutate::{Results, Score, Verdict};
use crate::text::clean;

const STYLE: &str = include_str!("page.css");

pub fn write(results: &Results, files: &[File], out: &mut dyn Write) -> io::Result<()> {
    let title = format!("sampcov mutate: {}", escape(&results.command));
    writeln!(out, "<!doctype html><html lang=en><meta charset=utf-8><title>{title}</title>")?;
    writeln!(out, "<meta name=viewport content='width=device-width'><style>{STYLE}</style>")?;
    writeln!(
        out,
        "<h1>{title}</h1><p><b>Mutation score: {}</b>",
        escape(&results.score().to_string())
    )?;
    writeln!(out, "<p>{}", tally(results))?;
    for notice in &results.notices {
        writeln!(out, "<p class=notice>{}", escape(&notice.to_string()))?;
    }
    writeln!(out, "<table><tr><th>File<th>Score<th>Mutants")?;
    for (index, file) in files.iter().enumerate() {
        let score = Score::of(file.mutants.iter().map(|(_, verdict)| verdict));
        let (path, share) = (escape(&file.path), escape(&score.to_string()));
        writeln!(out, "<tr><td><a href=#file{index}>{path}</a><td>{share}<td>{}", score.counts())?;
    }
    writeln!(
        out,
        "</table><p>✗ a mutant survived · ○ not reached · ? no verdict · ✓ all detected"
    )?;
    for (index, file) in files.iter().enumerate() {
        writeln!(out, "<h2 id=file{index}>{}</h2>", escape(&file.path))?;
        source(file, out)?;
    }
    Ok(())
}

fn source(file: &File, out: &mut dyn Write) -> io::Result<()> {
    let mut rest = file.mutants;
    writeln!(out, "<div class=source>")?;
    for number in 1..=file.syntax.listing.line_count() {
        let own;
        (own, rest) = rest.split_at(rest.partition_point(|(it, _)| it.change.start.line <= number));
        let score = Score::of(own.iter().map(|(_, verdict)| verdict));
        let (class, mark) = match score {
            Score { survived: 1.., .. } => ("survived", '✗'),
            Score { not_reached: 1.., .. } => ("unreached", '○'),
            Score { pending: 1.., .. } | Score { undecided: 1.., .. } => ("open", '?'),
            _ if own.is_empty() => ("plain", ' '),
            _ => ("detected", '✓'),
        };
        let text = escape(&file.syntax.listing.line(number).replace('\t', "    "));
        writeln!(out, "<pre class={class}><span>{number:>5} {mark} </span>{text}</pre>")?;
        for (mutant, _) in own.iter().filter(|(_, verdict)| *verdict == Verdict::Survived) {
            writeln!(out, "<p>Survived: {}</p>", escape(&describe(&mutant.change)))?;
        }
    }
    writeln!(out, "</div>")
}

fn escape(text: &str) -> String {
    quick_xml::escape::escape(clean(text)).into_owned()
}
