//! What the checks found, and how it is shown.

use corelane_lab::text::counted;
use serde::Serialize;
use serde_json::json;

use crate::{
    exit::{Exit, printable_lines},
    format::{Format, print_json, print_text},
};

/// In the order of the report.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Check {
    Cluster,
    User,
    Kernel,
    Operator,
    Agents,
    Containerd,
    Cgroups,
    CpuManager,
    Egress,
    Rbac,
    Certificates,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Level {
    Ok,
    Warning,
    Fault,
}

#[derive(Serialize)]
struct Finding {
    check: Check,
    level: Level,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    fix: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    nodes: Vec<String>,
}

#[derive(Default)]
pub(super) struct Findings(Vec<Finding>);

/// Lets a finding name the node that it is about.
pub(super) struct Found<'a>(&'a mut Finding);

/// The text names no more than these.
const NODES_SHOWN: usize = 5;

impl Findings {
    pub(super) fn ok(&mut self, check: Check, message: impl ToString) -> Found<'_> {
        self.add(check, Level::Ok, message.to_string(), None)
    }

    pub(super) fn warn(&mut self, check: Check, message: impl ToString, fix: &str) -> Found<'_> {
        self.add(check, Level::Warning, message.to_string(), Some(fix))
    }

    pub(super) fn fault(&mut self, check: Check, message: impl ToString, fix: &str) -> Found<'_> {
        self.add(check, Level::Fault, message.to_string(), Some(fix))
    }

    /// An error that knows its fix has it after its first line.
    pub(super) fn error(&mut self, check: Check, error: &anyhow::Error, fix: &str) -> Found<'_> {
        let text = format!("{error:#}");
        let (message, fix) = text.split_once('\n').unwrap_or((&text, fix));
        self.fault(check, message, fix)
    }

    pub(super) fn need<T>(&mut self, check: Check, got: anyhow::Result<T>, fix: &str) -> Option<T> {
        got.map_err(|error| _ = self.error(check, &error, fix)).ok()
    }

    /// Nodes with the same finding share one.
    fn add(&mut self, check: Check, level: Level, message: String, fix: Option<&str>) -> Found<'_> {
        let known = (self.0.iter()).position(|it| (it.check, &it.message) == (check, &message));
        let index = known.unwrap_or_else(|| {
            self.0.push(Finding {
                check,
                level,
                message,
                fix: fix.map(str::to_owned),
                nodes: Vec::new(),
            });
            self.0.len() - 1
        });
        Found(&mut self.0[index])
    }

    pub(super) fn report(mut self, format: Format) -> anyhow::Result<()> {
        self.0.sort_by_key(|finding| finding.check);
        match format.is_json() {
            true => print_json(&json!({"findings": self.0}))?,
            false => print_text(&self.0.iter().map(Finding::text).collect::<String>())?,
        }
        match self.0.iter().filter(|it| it.level == Level::Fault).count() {
            0 => Ok(()),
            faults => Err(Exit::Failed.because(format!("found {}", counted(faults, "fault")))),
        }
    }
}

impl Found<'_> {
    pub(super) fn on(self, node: &str) {
        self.0.nodes.push(node.to_owned());
    }
}

impl Finding {
    fn text(&self) -> String {
        let mut body = self.message.clone();
        let (shown, rest) = self.nodes.split_at(self.nodes.len().min(NODES_SHOWN));
        match (shown.join(", "), rest.len()) {
            (shown, _) if shown.is_empty() => {}
            (shown, 0) => body = format!("{shown}: {body}"),
            (shown, rest) => body = format!("{shown} and {rest} more: {body}"),
        }
        if let Some(fix) = &self.fix {
            body += &format!("\nFix: {fix}");
        }
        let head = format!("{:<9}{:<14}", word(self.level), word(self.check));
        let indent = format!("\n{}", " ".repeat(head.len()));
        head + &printable_lines(&body, &indent) + "\n"
    }
}

/// As JSON has it.
fn word(variant: impl Serialize) -> String {
    json!(variant).as_str().unwrap_or_default().to_owned()
}
