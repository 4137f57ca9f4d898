slotmap::new_key_type! {
    /// One revision of a function.
    pub struct RevisionId;
    pub struct CallId;
    pub struct SandboxId;
    /// A namespace that has revisions or sandboxes on this node.
    pub(crate) struct TenantId;
}
