//! `culler manual`: the man pages and the shell completions, for the package.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap_complete::Shell;

use super::Common;

#[derive(clap::Args)]
pub struct Args {
    /// A folder that is laid out like /usr/share
    #[arg(value_name = "DIR")]
    share: PathBuf,
}

pub fn run(_: &Common, args: Args) -> Result<ExitCode> {
    let write = || -> Result<()> {
        let folder = |path| fs::create_dir_all(args.share.join(path)).map(|()| args.share.join(path));
        clap_mangen::generate_to(super::command(), folder("man/man1")?)?;
        for (shell, path, name) in [
            (Shell::Bash, "bash-completion/completions", "culler"),
            (Shell::Zsh, "zsh/vendor-completions", "_culler"),
            (Shell::Fish, "fish/vendor_completions.d", "culler.fish"),
        ] {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut super::command(), "culler", &mut script);
            fs::write(folder(path)?.join(name), script)?;
        }
        Ok(())
    };
    write().with_context(|| format!("cannot write into {}", args.share.display()))?;
    Ok(ExitCode::SUCCESS)
}
