//! The arguments of `cuda-launch check`.

use crate::select::Selection;
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(after_help = "\
KERNEL is a whole name, mangled or demangled, in which * stands for any text.
Exit codes: 0 is a pass, 1 is a failure of --pdl, and 2 is input that cannot be read.")]
pub struct Options {
    /// PTX, cubins, fatbins, or objects, libraries and programs that embed them
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,

    /// Exit with 1 unless every kernel is safe as the consumer of a programmatic dependent launch
    #[arg(long)]
    pub pdl: bool,

    /// Check only the code for these architectures, such as sm_90,sm_100
    #[arg(long = "arch", value_name = "ARCH", value_delimiter = ',', value_parser = parse_architecture)]
    architectures: Vec<u32>,

    #[command(flatten)]
    pub selection: Selection,

    /// Print the report as JSON
    #[arg(long)]
    pub json: bool,

    /// Print no progress during long work
    #[arg(long)]
    pub no_progress: bool,
}

impl Options {
    pub fn selects_architecture(&self, architecture: u32) -> bool {
        self.architectures.is_empty() || self.architectures.contains(&architecture)
    }
}

fn parse_architecture(text: &str) -> Result<u32, &'static str> {
    let number = text.strip_prefix("sm_").unwrap_or(text).trim_end_matches(['a', 'f']);
    number.parse().map_err(|_| "expected an architecture such as sm_90")
}
