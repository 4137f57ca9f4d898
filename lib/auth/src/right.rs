//! What a request asks to do, in RBAC's terms.

use std::fmt;

use k8s_openapi::api::authorization::v1::{
    NonResourceAttributes, ResourceAttributes, SubjectAccessReviewSpec,
};

const INVOKE: &str = "invoke";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Right<'a> {
    Functions {
        verb: &'static str,
        subresource: &'static str,
        /// `namespace/name`, a namespace, or nothing for the whole cluster.
        scope: &'a str,
    },
    /// To get a page that belongs to no namespace.
    Page(&'static str),
}

impl<'a> Right<'a> {
    pub const METRICS: Self = Self::Page("/metrics");

    pub fn invoke(function: &'a str) -> Self {
        Self::new(INVOKE, "", function)
    }

    /// To see what the Functions' own status shows.
    pub fn status(namespace: &'a str) -> Self {
        Self::new("list", "", namespace)
    }

    pub fn traces(namespace: &'a str) -> Self {
        Self::new("get", "traces", namespace)
    }

    pub fn logs(scope: &'a str) -> Self {
        Self::new("get", "logs", scope)
    }

    pub fn exec(function: &'a str) -> Self {
        Self::new("exec", "", function)
    }

    fn new(verb: &'static str, subresource: &'static str, scope: &'a str) -> Self {
        Self::Functions {
            verb,
            subresource,
            scope,
        }
    }

    /// Whether it looks into functions, which is more than calling them.
    pub fn is_admin(&self) -> bool {
        matches!(self, Self::Functions { verb, .. } if *verb != INVOKE)
    }

    /// Two rights are the same if these are.
    pub(crate) fn words(&self) -> [&'a str; 3] {
        match *self {
            Self::Functions {
                verb,
                subresource,
                scope,
            } => [verb, subresource, scope],
            Self::Page(path) => ["", "", path],
        }
    }

    /// A review that lacks only its user.
    pub(crate) fn question(&self) -> SubjectAccessReviewSpec {
        let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        let mut spec = SubjectAccessReviewSpec::default();
        match *self {
            Self::Functions {
                verb,
                subresource,
                scope,
            } => {
                let (namespace, name) = scope.split_once('/').unwrap_or((scope, ""));
                spec.resource_attributes = Some(ResourceAttributes {
                    group: given("corelane.dev"),
                    resource: given("functions"),
                    subresource: given(subresource),
                    verb: given(verb),
                    namespace: given(namespace),
                    name: given(name),
                    ..ResourceAttributes::default()
                });
            }
            Self::Page(path) => {
                spec.non_resource_attributes = Some(NonResourceAttributes {
                    path: given(path),
                    verb: given("get"),
                });
            }
        }
        spec
    }
}

/// Completes "may not …".
impl fmt::Display for Right<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [verb, subresource, scope] = self.words();
        let slash = if subresource.is_empty() { "" } else { "/" };
        match self {
            Self::Page(path) => write!(f, "get {path}"),
            _ if scope.contains('/') => write!(f, "{verb} functions{slash}{subresource} {scope:?}"),
            _ if scope.is_empty() => write!(
                f,
                "{verb} functions{slash}{subresource} in every namespace: name one"
            ),
            _ => write!(f, "{verb} functions{slash}{subresource} in {scope:?}"),
        }
    }
}
