//! The options of the commands that show a namespace's functions, or everybody's.

use crate::{
    client::{Destination, Target},
    format::Format,
};

#[derive(clap::Args)]
pub(crate) struct Listing {
    /// The functions of every namespace
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    #[command(flatten)]
    pub(crate) format: Format,
    #[command(flatten)]
    pub(crate) target: Target,
}

impl Listing {
    /// With the namespace, which is empty for all.
    pub(crate) async fn open(&self) -> anyhow::Result<(Destination, String)> {
        let destination = self.target.open().await?;
        let namespace = destination.scope(self.all_namespaces).to_owned();
        Ok((destination, namespace))
    }
}
