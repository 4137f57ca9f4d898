//! Which functions a function may call.

use corelane_auth::{Credential, Refusal, Right};
use corelane_model::Revision;

use super::{Access, Mode};
use crate::common::{
    call::{check_function, namespace_of},
    error::CallError,
};

impl Access {
    /// The caller needs no credential, since only its own sandbox can reach its door.
    pub(crate) async fn admit_child(
        &self,
        caller: &Revision,
        function: &str,
    ) -> Result<(), CallError> {
        check_function(function)?;
        let (namespace, name) = (caller.namespace.as_str(), caller.service_account.as_str());
        if namespace_of(function) == namespace || self.0.public.read().contains(function) {
            return Ok(());
        }
        let Mode::Kubernetes(decisions) = &self.0.mode else {
            let rule = "without a cluster, a function may call only its own namespace and public functions";
            return Err(Refusal::Forbidden(rule.to_owned()).into());
        };
        let account = Credential::Account { namespace, name };
        Ok(decisions
            .check(account, Some(Right::invoke(function)))
            .await?)
    }
}
