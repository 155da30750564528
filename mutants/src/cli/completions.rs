//! `misfire completions`.

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::Cli;
use super::output::print;
use crate::error::{Exit, Result};

#[derive(Clone, Debug, Args)]
#[command(after_help = EXAMPLES)]
pub struct CompletionsArgs {
    /// The shell that will read the script
    pub shell: Shell,
}

const EXAMPLES: &str = "\
Examples:
  misfire completions bash > ~/.local/share/bash-completion/completions/misfire
  misfire completions zsh > ~/.zfunc/_misfire
  misfire completions fish > ~/.config/fish/completions/misfire.fish";

pub fn run(args: &CompletionsArgs) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "misfire", &mut script);
    print(&String::from_utf8_lossy(&script)).map(|()| Exit::Success)
}
