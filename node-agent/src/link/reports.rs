//! Tells the operator what has changed on the node.

use std::{collections::HashMap, convert::Infallible, time::Duration};

use anyhow::Result;
use corelane_model::FunctionReport;
use corelane_proto::control::{Digest, Report};
use tokio::{sync::mpsc, time};

use super::{Link, read};

/// Gathers the changes of a busy node into fewer reports.
const REPORT_INTERVAL: Duration = Duration::from_millis(50);
const TOKEN_INTERVAL: Duration = Duration::from_mins(1);

impl Link {
    pub(super) async fn speak(
        &self,
        reports: mpsc::Sender<Report>,
        mut told: HashMap<String, FunctionReport>,
        mut answers: mpsc::Receiver<Digest>,
    ) -> Result<Infallible> {
        let mut policy = self.policy.subscribe();
        let mut tokens = time::interval(TOKEN_INTERVAL);
        let mut last = Report::default();
        loop {
            let mut digests = Vec::new();
            let (changed, token) = tokio::select! {
                1.. = answers.recv_many(&mut digests, 64) => (Vec::new(), None),
                changed = self.node.changed_functions() => (changed, None),
                _ = policy.changed() => (Vec::new(), None),
                _ = tokens.tick() => {
                    // Looking at them all again forgets the functions that were removed.
                    (told.keys().cloned().collect(), read(&self.args.operator_token).await.ok())
                }
            };
            let report = Report {
                token,
                digests,
                ..self.report(changed, &mut told)?
            };
            if report != last {
                (last.node, last.policy) = (report.node.clone(), report.policy.clone());
                if reports.send(report).await.is_err() {
                    // The listening half learns why.
                    return std::future::pending().await;
                }
            }
            time::sleep(REPORT_INTERVAL).await;
        }
    }

    /// Leaves out the functions of which the operator has been `told` the same.
    pub(super) fn report(
        &self,
        keys: Vec<String>,
        told: &mut HashMap<String, FunctionReport>,
    ) -> Result<Report> {
        let mut functions = HashMap::new();
        for key in keys {
            let report = self
                .node
                .inspect()
                .function_report(&key)
                .filter(FunctionReport::has_news);
            if told.remove(&key) != report {
                functions.insert(
                    key.clone(),
                    serde_json::to_vec(&report.clone().unwrap_or_default())?,
                );
            }
            told.extend(report.map(|report| (key, report)));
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
