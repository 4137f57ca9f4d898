//! `corelane explain`: where a recent call's time went, and why.

mod causes;
mod hints;
mod json;
mod other_calls;
mod records;
#[cfg(test)]
mod tests;
mod text;

use corelane_lab::text::{counted, printable};
use corelane_proto::admin_client::AdminClient;
use corelane_proto::{ExplainRequest, ExplainResponse};

use self::records::Records;
use crate::client::{self, Channel, Target};
use crate::exit::Exit;
use crate::format::{self, Format};
use crate::name;
use crate::units::time;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// As `invoke`, the header Corelane-Call-Id and the logs give it
    #[arg(value_name = "CALL-ID", value_parser = name::call_id)]
    id: String,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    target: Target,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let destination = args.target.open().await?;
    let ask = async |channel: Channel| {
        let (mut admin, call_id) = (AdminClient::new(channel), args.id.clone());
        let answer = admin.explain(ExplainRequest { call_id }).await;
        Ok(answer
            .map_err(|status| destination.refused(status))?
            .into_inner())
    };
    let results = destination.ask_all(ask).await?;
    let asked = results.len();
    let answers = client::answered(results)?.into_iter();
    let answers: Vec<_> = answers.map(|(_, answer)| answer).collect();
    let records = Records::new(&answers).ok_or_else(|| unknown(&args.id, &answers, asked))?;
    match args.format.is_json() {
        true => format::print_json(&json::describe(&args.id, &records)),
        false => format::print_text(&text::describe(&args.id, &records)),
    }
}

fn unknown(id: &str, answers: &[ExplainResponse], asked: usize) -> anyhow::Error {
    let mut message = format!(
        "no record of call {id} on {}. It may be too old, have gone to another node, or be in a \
         namespace where you may not get functions/traces.",
        counted(answers.len(), "node")
    );
    if let Some(shortest) = answers.iter().min_by_key(|it| it.remembered_micros) {
        let (node, span) = (printable(&shortest.node), time(shortest.remembered_micros));
        message += &format!(" The records of {node} go back {span}.");
    }
    if asked > answers.len() {
        message += &format!(
            " {} did not answer.",
            counted(asked - answers.len(), "node")
        );
    }
    Exit::NotFound.because(message)
}
