//! `corelane logs`: what functions have printed, from every node, in the order of time.

mod follow;
mod show;

use std::{collections::HashMap, time::Duration};

use corelane_model::parse_duration;
use corelane_proto::{LogBatch, LogsRequest, logs_client::LogsClient};
use futures::TryStreamExt;

use self::show::Pending;
use crate::{
    client::{self, Channel, Destination},
    listing::Listing,
    name,
    workload::to_micros,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// NAME or NAMESPACE/NAME [default: all in the namespace]
    #[arg(conflicts_with = "all_namespaces")]
    function: Option<String>,
    /// Go on with new lines, also from nodes that join
    #[arg(short, long)]
    follow: bool,
    /// Only the lines of this call
    #[arg(long, value_name = "ID", value_parser = name::call_id)]
    call: Option<String>,
    /// Begin with the last N lines
    #[arg(long, value_name = "N")]
    tail: Option<u32>,
    /// Only lines younger than this, such as 90s or 1h
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    since: Option<Duration>,
    #[command(flatten)]
    listing: Listing,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let (destination, scope) = match &args.function {
        Some(function) => args.listing.target.open_function(function).await?,
        None => args.listing.open().await?,
    };
    let (namespace, name) = scope.split_once('/').unwrap_or((&scope, ""));
    let request = LogsRequest {
        namespace: namespace.to_owned(),
        name: name.to_owned(),
        call_id: args.call.unwrap_or_default(),
        max_age_micros: args.since.map(to_micros),
        tail: args.tail,
        ..Default::default()
    };

    let answers = destination.ask_all(async |channel| read(&destination, channel, &request).await);
    let mut pending = Pending::new(args.listing.format.is_json());
    let mut cursors = HashMap::new();
    for (node, batches) in client::answered(answers.await?)? {
        for batch in batches {
            cursors.insert(node.clone(), batch.through_unix_nanos);
            pending.add(batch);
        }
    }
    if let Some(count) = args.tail {
        pending.keep_last(count as usize);
    } else if pending.latest().is_none() && !args.follow {
        eprintln!("no node keeps any such lines");
    }
    pending.show_through(u64::MAX)?;
    match args.follow {
        true => follow::run(destination, request, cursors, pending).await,
        false => Ok(()),
    }
}

async fn read(
    destination: &Destination,
    channel: Channel,
    request: &LogsRequest,
) -> anyhow::Result<Vec<LogBatch>> {
    let batches = async {
        let answer = LogsClient::new(channel).read(request.clone()).await?;
        answer.into_inner().try_collect().await
    };
    batches.await.map_err(|status| destination.refused(status))
}
