//! Completion scripts and man pages, made from the definition of the command line.

use std::path::Path;

use clap::CommandFactory;
use clap_complete::Shell;

use super::args::Command;
use super::{Error, console};

pub fn completions(shell: Shell) -> Result<(), Error> {
    // clap_complete panics if a write fails, as it does to a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "sampcov", &mut script);
    console::to_stdout(|out| out.write_all(&script))
}

pub fn man(directory: Option<&Path>) -> Result<(), Error> {
    let Some(directory) = directory else {
        return console::to_stdout(|out| clap_mangen::Man::new(Command::command()).render(out));
    };
    std::fs::create_dir_all(directory)
        .and_then(|()| clap_mangen::generate_to(Command::command(), directory))
        .map_err(|source| Error::Write { path: directory.into(), source })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_help_of_each_command() {
        let mut command = Command::command().term_width(100);
        command.build();
        insta::assert_snapshot!("sampcov", command.render_long_help());
        let each = command.get_subcommands_mut().filter(|command| command.get_name() != "help");
        for command in each {
            let help = command.clone().term_width(100).render_help();
            insta::assert_snapshot!(command.get_name(), help);
        }
    }
}
