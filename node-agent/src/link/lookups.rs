//! Looks up the tags for which only this node has credentials.

use corelane_model::Revision;
use corelane_proto::control::Digest;
use tokio::sync::mpsc;

use crate::node::Node;

/// Each gets one answer, unless the stream ends first.
pub(super) fn start(node: &Node, lookups: Vec<Vec<u8>>, answers: &mpsc::Sender<Digest>) {
    let revisions = lookups.into_iter();
    for revision in revisions.filter_map(|json| serde_json::from_slice(&json).ok()) {
        tokio::spawn(answer(node.clone(), revision, answers.clone()));
    }
}

async fn answer(node: Node, revision: Revision, answers: mpsc::Sender<Digest>) {
    let found = tokio::select! {
        found = node.look_up(&revision) => found,
        () = answers.closed() => return,
    };
    let answer = Digest {
        function: revision.key(),
        revision: revision.id,
        error: found.clone().err().unwrap_or_default(),
        digest: found.unwrap_or_default(),
    };
    let _ = answers.send(answer).await;
}
