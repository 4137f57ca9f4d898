//! `corelane top`: the cores, queues, pools and estimates of all nodes.

mod json;
mod live;
mod model;
mod panes;
mod screen;
mod table;
mod watch;

use std::io::{self, IsTerminal};

use self::model::{Cluster, Reading};
use self::watch::Question;
use crate::{format, listing::Listing};

/// What each node tells the live view of, every second.
const LIVE_FUNCTIONS: u32 = 500;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print one view and exit, as it does if stdout is no terminal
    #[arg(long)]
    once: bool,
    #[command(flatten)]
    listing: Listing,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let is_json = args.listing.format.is_json();
    let is_live = !args.once && !is_json && io::stdout().is_terminal();
    let (destination, namespace) = args.listing.open().await?;
    let question = Question {
        destination,
        namespace: namespace.clone(),
        max_functions: if is_live { LIVE_FUNCTIONS } else { 0 },
    };
    let mut results = question
        .destination
        .ask_all(async |it| question.ask(it).await)
        .await?;
    if results.iter().all(|(_, result)| result.is_err()) {
        results.pop().map(|(_, result)| result).transpose()?;
    }
    let readings = results.into_iter();
    let nodes = readings.map(|(node, result)| (node, Reading::new(result, None)));
    let cluster = Cluster {
        namespace,
        nodes: nodes.collect(),
    };
    if is_live {
        live::show(cluster, question).await
    } else if is_json {
        format::print_json(&json::describe(&cluster))
    } else {
        format::print_text(&panes::plain(&cluster))
    }
}
