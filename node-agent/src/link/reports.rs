//! Tells the operator what has changed on the node.

use std::{collections::HashMap, convert::Infallible, time::Duration};

use anyhow::Result;
use corelane_model::FunctionReport;
use corelane_proto::control::{Digest, Report};
use tokio::{
    sync::{mpsc, watch},
    time,
};

use super::operator::Operator;
use crate::node::Node;

/// Gathers the changes of a busy node into fewer reports.
const REPORT_INTERVAL: Duration = Duration::from_millis(50);
const TOKEN_INTERVAL: Duration = Duration::from_mins(1);

/// For one stream.
pub(super) struct Reporter<'a> {
    node: &'a Node,
    operator: &'a Operator,
    policy: watch::Receiver<Option<Vec<u8>>>,
    /// What the operator has last been told of each function.
    told: HashMap<String, FunctionReport>,
}

impl<'a> Reporter<'a> {
    pub(super) fn new(
        node: &'a Node,
        operator: &'a Operator,
        policy: watch::Receiver<Option<Vec<u8>>>,
    ) -> Self {
        Self {
            node,
            operator,
            policy,
            told: HashMap::new(),
        }
    }

    pub(super) async fn run(
        mut self,
        reports: mpsc::Sender<Report>,
        mut answers: mpsc::Receiver<Digest>,
    ) -> Result<Infallible> {
        let mut tokens = time::interval(TOKEN_INTERVAL);
        let mut last = Report::default();
        loop {
            let mut digests = Vec::new();
            let (changed, token) = tokio::select! {
                1.. = answers.recv_many(&mut digests, 64) => (Vec::new(), None),
                changed = self.node.changed_functions() => (changed, None),
                _ = self.policy.changed() => (Vec::new(), None),
                _ = tokens.tick() => {
                    // Looking at them all again forgets the functions that were removed.
                    (self.told.keys().cloned().collect(), self.operator.token().await.ok())
                }
            };
            let report = Report {
                token,
                digests,
                ..self.report(changed)?
            };
            if report != last {
                (last.node, last.policy) = (report.node.clone(), report.policy.clone());
                if reports.send(report).await.is_err() {
                    // The half that receives learns why.
                    return std::future::pending().await;
                }
            }
            time::sleep(REPORT_INTERVAL).await;
        }
    }

    /// Leaves out the functions of which the operator has been told the same.
    pub(super) fn report(&mut self, keys: Vec<String>) -> Result<Report> {
        let mut functions = HashMap::new();
        for key in keys {
            let report = self
                .node
                .inspect()
                .function_report(&key)
                .filter(FunctionReport::is_active);
            if self.told.remove(&key) != report {
                functions.insert(
                    key.clone(),
                    serde_json::to_vec(&report.clone().unwrap_or_default())?,
                );
            }
            self.told.extend(report.map(|report| (key, report)));
        }
        Ok(Report {
            node: serde_json::to_vec(&self.node.inspect().report())?,
            policy: self.policy.borrow().clone(),
            functions,
            token: None,
            digests: Vec::new(),
        })
    }
}
