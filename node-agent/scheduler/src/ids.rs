slotmap::new_key_type! {
    /// One revision of a function.
    pub struct RevisionId;
    /// One stay of a call in the scheduler. The id that users see lasts from node to node.
    pub struct CallKey;
    pub struct SandboxId;
    /// A namespace that has revisions or sandboxes on this node.
    pub(crate) struct TenantId;
}
